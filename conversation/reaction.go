package conversation

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxReactionKinds = 50

type reaction struct {
	Count uint64 `json:"count"`
	Me    bool   `json:"me,omitzero"`
}

// sameEmoji reports whether two spellings look the same: keyboards differ in adding U+FE0F, which only asks
// for colour, and in composing accents.
func sameEmoji(a, b string) bool {
	plain := func(emoji string) string { return norm.NFC.String(strings.ReplaceAll(emoji, "\uFE0F", "")) }
	return a == b || plain(a) == plain(b)
}

// A message's reactions are read and replaced where they stand in its JSON, so that reacting to a long
// message costs no more than copying it.
const reactionsField = `,"reactions":`

// reactionsSpan finds the field, or else where it would go.
func (m stored) reactionsSpan() (start, end int) {
	start = bytes.LastIndex(m.json, []byte(reactionsField+"{"))
	if !m.hasReactions || start < 0 {
		return max(len(m.json)-1, 0), max(len(m.json)-1, 0)
	}
	value, _ := jsontext.NewDecoder(bytes.NewBuffer(m.json[start+len(reactionsField):])).ReadValue() // if damaged, decoding it says so
	return start, start + len(reactionsField) + len(value)
}

func (m stored) reactions(s timeline.Source) map[string]reaction {
	start, end := m.reactionsSpan()
	if end <= start+len(reactionsField) {
		return map[string]reaction{}
	}
	return timeline.DecodeJSON[map[string]reaction](s, m.json[start+len(reactionsField):end])
}

func (m stored) withReactions(s timeline.Source, reactions map[string]reaction) stored {
	start, end := m.reactionsSpan()
	var field []byte
	if len(reactions) > 0 {
		field = append([]byte(reactionsField), timeline.EncodeJSON(s, reactions)...)
	}
	m.json, m.hasReactions = slices.Concat(m.json[:start], field, m.json[end:]), len(reactions) > 0
	return m
}

// put stores a message that was changed without being parsed.
func (c conv) put(tx *timeline.Tx, m stored) {
	e := c.messages().Event(tx, m.seq)
	e.Value = m
	c.messages().Put(tx, e)
}

type reactRequest struct {
	messageRequest
	Emoji string `json:"emoji" is:"required,id"`
}

type reactCommand struct {
	messageCommand
	Emoji string `json:"emoji"`
	Add   bool   `json:"add"`
}

func (s *Service) beginReact(add bool) func(context.Context, api.Caller, *reactRequest) (api.Pending, error) {
	return func(ctx context.Context, caller api.Caller, r *reactRequest) (api.Pending, error) {
		target, err := s.messageCommand(ctx, caller, r.messageRequest)
		if err == nil && add {
			err = s.requireBoth(ctx, target.actor)
		}
		return s.react.Bind(&reactCommand{target, r.Emoji, add}), cmp.Or(err, api.CheckID("emoji", r.Emoji))
	}
}

// runReact lets a user take a reaction back even where they are no longer shown the message, and then
// answers with nothing.
func (s *Service) runReact(tx *timeline.Tx, in *reactCommand) (jsontext.Value, error) {
	c, key := in.Conv, in.Conv.reactionsKey(in.Seq, in.User)
	mine := splitByNUL(tx.Get(key))
	others := slices.DeleteFunc(slices.Clone(mine), func(emoji string) bool { return sameEmoji(emoji, in.Emoji) })
	has := len(others) < len(mine)
	caller, m, refusal := in.open(tx)
	if refusal != nil {
		m = in.unseen(tx)
		if in.Add || !has || !m.hasReactions {
			return nil, refusal
		}
	}
	recalled := !m.hasReactions && m.parse(tx).Recalled
	if recalled && in.Add {
		return nil, errRecalled
	}
	if recalled || has == in.Add {
		return m.render(tx, c, in.User), nil
	}

	reactions := m.reactions(tx)
	if in.Add {
		spelling, err := addReaction(reactions, in.Emoji)
		if err := cmp.Or(err, in.mayWrite(tx, caller, tx.Now())); err != nil {
			return nil, err
		}
		tx.Put(key, joinByNUL(append(mine, spelling)))
		in.noteReacted(tx, caller)
		s.noteFootprint(tx, in.actor, in.Seq)
	} else {
		removeReactions(reactions, slices.DeleteFunc(mine, func(emoji string) bool { return slices.Contains(others, emoji) }))
		tx.Put(key, joinByNUL(others))
	}
	m = m.withReactions(tx, reactions).withNextVersion()
	c.put(tx, m)
	s.tellChanged(tx, c, m)
	if refusal != nil {
		return jsontext.Value("{}"), nil
	}
	return m.render(tx, c, in.User), nil
}

// addReaction counts an emoji under the spelling that the message has already, and returns that.
func addReaction(reactions map[string]reaction, emoji string) (spelling string, _ error) {
	spellings := slices.Sorted(maps.Keys(reactions))
	if i := slices.IndexFunc(spellings, func(other string) bool { return sameEmoji(other, emoji) }); i >= 0 {
		emoji = spellings[i]
	} else if len(reactions) >= maxReactionKinds {
		return "", problem.Invalid.Errorf("a message may have at most %d kinds of reaction", maxReactionKinds)
	}
	reactions[emoji] = reaction{Count: reactions[emoji].Count + 1}
	return emoji, nil
}

func removeReactions(reactions map[string]reaction, spellings []string) {
	for _, emoji := range spellings {
		if count := reactions[emoji].Count; count > 1 {
			reactions[emoji] = reaction{Count: count - 1}
		} else {
			delete(reactions, emoji)
		}
	}
}

func (a actor) noteReacted(tx *timeline.Tx, m member) {
	if a.Conv.kind == channel && !m.Reacted {
		m.Reacted = true
		a.Conv.putMember(tx, a.User, m)
		a.Conv.unsettle(tx, a.User)
	}
}

type reactionListRequest struct {
	messageRequest
	api.Page
}

type reactionItem struct {
	User  string `json:"user" is:"user"`
	Emoji string `json:"emoji"`
}

// reactionPosition is just after the first passed of one user's emoji, in one of a message's partitions.
type reactionPosition struct {
	part   uint64
	user   string
	passed uint64
}

func (s *Service) listReactions(ctx context.Context, caller api.Caller, r *reactionListRequest) (api.List[reactionItem], error) {
	in, err := s.messageCommand(ctx, caller, r.messageRequest)
	cursors := api.CursorsOf[reactionPosition]("reactions", r.Conv, strconv.FormatUint(r.Seq, 10), caller.User)
	at, cursorErr := cursors.Parse(r.Cursor)
	if err := cmp.Or(err, cursorErr); err != nil {
		return api.List[reactionItem]{}, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (list api.List[reactionItem], _ error) {
		_, m, err := in.open(v)
		if err != nil {
			return list, err
		}
		var found []foundReaction
		if m.hasReactions {
			found = findReactions(v, in.Conv.reactionParts(in.Seq), at, r.Size()+1)
		}
		list, passed := api.Fill(v, found[:min(len(found), r.Size())], func(f foundReaction) (reactionItem, int) {
			if f.emoji == "" {
				return reactionItem{}, 0
			}
			return reactionItem{f.user, f.emoji}, account.Size(v, f.user)
		})
		if passed > 0 {
			at = found[passed-1].reactionPosition
		}
		list.NextCursor, list.HasMore = cursors.At(at), passed < len(found)
		list.Users = account.ProfilesOf(v, list.Items, func(i reactionItem) string { return i.User })
		return list, nil
	})
}

// foundReaction has no emoji if its user has taken them all back.
type foundReaction struct {
	reactionPosition
	emoji string
}

func findReactions(s timeline.Source, parts []timeline.Partition, after reactionPosition, n int) (found []foundReaction) {
	for part := after.part; part < uint64(len(parts)) && len(found) < n; part++ {
		for _, row := range s.Scan(timeline.Range{Partition: parts[part], From: after.user, Limit: n + 1}) {
			for i, emoji := range strings.Split(string(row.Value), "\x00") {
				if row.Row != after.user || uint64(i) >= after.passed {
					found = append(found, foundReaction{reactionPosition{part, row.Row, uint64(i) + 1}, emoji})
				}
			}
		}
		after = reactionPosition{}
	}
	return found
}
