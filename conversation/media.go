package conversation

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// mediaPart indexes a message by what it has: an image, a video, audio, another file or a link. The index is a
// bit for each, and stays in the store when the message is archived.
type mediaPart struct{ partDefaults }

var linkStart = regexp.MustCompile(`(?i)https?://\S`)

// media returns the values of message.list's has that find the content.
func (c *content) media() (sorts []string) {
	for _, a := range c.Attachments {
		sort, _, _ := strings.Cut(strings.ToLower(a.MIME), "/")
		if sort != "image" && sort != "video" && sort != "audio" {
			sort = "file"
		}
		sorts = append(sorts, sort)
	}
	if strings.Contains(c.Text, "://") && linkStart.MatchString(c.Text) {
		sorts = append(sorts, "link")
	}
	return sorts
}

// mayHaveMedia tells most messages apart without parsing them.
func mayHaveMedia(encoded []byte) bool {
	return bytes.Contains(encoded, []byte("://")) || bytes.Contains(encoded, []byte(`"attachments":`))
}

func indexMedia(tx *timeline.Tx, c conv.Conv, seq uint64, sorts []string, present bool) {
	for _, sort := range sorts {
		c.Having(sort).Put(tx, seq, present)
	}
}

func (mediaPart) added(_ *Service, tx *timeline.Tx, c conv.Conv, m conv.Stored, _ bool) {
	if mayHaveMedia(m.JSON) {
		indexMedia(tx, c, m.Seq, parseMessage(tx, m).media(), true)
	}
}

func (mediaPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, _ ending) {
	indexMedia(tx, c, m.Seq, m.media(), false)
}

func (mediaPart) check(from timeline.Source, c conv.Conv, m conv.Stored) []check.Finding {
	if !mayHaveMedia(m.JSON) {
		return nil
	}
	missing := slices.DeleteFunc(parseMessage(from, m).media(), func(sort string) bool { return c.Having(sort).Has(from, m.Seq) })
	if len(missing) == 0 || !timeline.Rebuilt(from) {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { indexMedia(tx, c, m.Seq, missing, true) }, "the files and links of %q lack message %d", c.Name, m.Seq)
}

// rebuildMedia returns the step that indexes each stored message.
func (s *Service) rebuildMedia() timeline.Visitor {
	matches := func(key timeline.Key, value []byte) bool {
		_, isConv := conv.OwnerOf(key)
		return isConv && mayHaveMedia(value)
	}
	return timeline.Derive(s.options.DB, "message.index_media", matches, func(tx *timeline.Tx, key timeline.Key, value []byte) {
		c, _ := conv.OwnerOf(key)
		if e, isMessage := conv.MessageKind.EventAt(tx, key, value); isMessage && e.Seq > c.Messages().Head(tx).Floor {
			mediaPart{}.added(s, tx, c, conv.StoredOf(e), true)
		}
	})
}

// historyHaving is history for a request with has. It reads only the messages that the index names.
func historyHaving(s timeline.Source, a membership.Actor, r *historyRequest) (list api.List[jsontext.Value], _ error) {
	c := a.Conv
	reader, err := a.Visitor(s)
	if err != nil {
		return list, err
	}
	below := func(last uint64) []uint64 {
		if last == 0 && r.Before != nil {
			last = max(*r.Before, 1)
		}
		return c.Having(r.Has).Last(s, timeline.Span{First: reader.Floor() + 1, Last: cmp.Or(last, math.MaxInt64) - 1}, r.Size()+1)
	}
	page, err := api.Sorted(s, api.CursorsOf[uint64]("messages with "+r.Has, c.Name, a.User), r.Page, below, func(seq uint64) uint64 { return seq },
		func(seq uint64) (listedMessage, int) {
			m, err := a.Shown(s, reader, seq)
			if err != nil || !slices.Contains(parseMessage(s, m).media(), r.Has) { // it has changed since the index was read
				return listedMessage{}, 0
			}
			return listMessage(s, a, reader, timeline.Event[conv.Stored]{Seq: seq, Value: m})
		})
	return messageList(s, page.Items, page.NextCursor, page.HasMore), err
}
