package files

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

// A carrier is a message, a post, an avatar or an open report that links to a file.
//
//   - A file has a row for each carrier, so being told of one twice is harmless.
//   - Anyone's carrier keeps a file, but only its uploader's or an import's makes it end with the last one.
//     Nobody can therefore destroy another's file by attaching it and recalling the message.
//   - What one carrier says lands in order, since it all comes from that carrier's shard.

const (
	// A file that comes to this many carriers is kept until it is deleted, which bounds their partition.
	maxCarriers = 100_000
	// reportMark is the value of a report's row. Any other carrier's is empty.
	reportMark = "report"
	// AwaitCarried looks every awaitEvery, for at most awaitFor.
	awaitEvery, awaitFor = 5 * time.Millisecond, 5 * time.Second
)

// Carrier is something that links to files.
type Carrier struct {
	// ID is that of a message, a post or a report.
	ID timeline.ID
	// AvatarOf is the user or group whose avatar it is, in place of an ID.
	AvatarOf timeline.Owner
	// By is the user who put the links in it, if that is known.
	By       string
	Imported bool
	Report   bool
}

func carriersOf(id string) timeline.Partition { return owner(id).Part("carriers") }

func (c Carrier) key(file string) timeline.Key {
	if c.AvatarOf != "" {
		return carriersOf(file).Key("avatar/" + string(c.AvatarOf))
	}
	return carriersOf(file).Key(c.ID.Row())
}

// carrierChange tells a file that a carrier has begun or ended. It is stored, so fields are added only at its end.
type carrierChange struct {
	id               timeline.ID
	ended            bool
	avatarOf         timeline.Owner
	by               string
	imported, report bool
}

func (c Carrier) change(ended bool) carrierChange {
	return carrierChange{c.ID, ended, c.AvatarOf, c.By, c.Imported, c.Report}
}

// Links returns the URLs in some attachments.
func Links(attachments []api.Attachment) (links []string) {
	for _, a := range attachments {
		links = append(links, a.URL, a.Thumbnail)
	}
	return links
}

// Carry says that a carrier, which had some links, now has others. Every command that stores or drops
// an attachment or an avatar calls it.
func (s *Service) Carry(tx *timeline.Tx, c Carrier, before, after []string) {
	had, has := idsIn(before), idsIn(after)
	if len(had)+len(has) == 0 {
		return
	}
	s.carry.Send(tx, lacking(has, had), codec.Encode(c.change(false)), nil)
	s.carry.Send(tx, lacking(had, has), codec.Encode(c.change(true)), nil)
}

// AwaitCarried waits until the files know of a new carrier, so that a deletion which follows finds it.
// It gives up after a while, as it must if the carrier has already ended.
func (s *Service) AwaitCarried(ctx context.Context, c Carrier, links []string) {
	ctx, cancel := context.WithTimeout(ctx, awaitFor)
	defer cancel()
	for _, id := range idsIn(links) {
		for {
			rows, err := s.db.Get(ctx, recordKey(id), c.key(id))
			if err != nil || rows[0] == nil || rows[1] != nil || !clock.Sleep(ctx, awaitEvery) {
				break
			}
		}
	}
}

func lacking(ids, others []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(others, id) })
}

// idsIn takes a link on any host, since the server's address may have changed and an ID cannot be guessed.
func idsIn(links []string) (ids []string) {
	for _, link := range links {
		_, id, _ := strings.Cut(link, Path)
		if end := strings.IndexAny(id, "/?#"); end >= 0 {
			id = id[:end]
		}
		if isID(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *Service) landCarrierChange(tx *timeline.Tx, id string, payload, _ []byte) {
	c := codec.Decode[carrierChange](payload)
	s.applyCarrierChange(tx, id, Carrier{c.id, c.avatarOf, c.by, c.imported, c.report}, c.ended)
}

func (s *Service) applyCarrierChange(tx *timeline.Tx, id string, c Carrier, ended bool) {
	key := c.key(id)
	row := tx.Get(key)
	if ended && row != nil {
		tx.Delete(key)
	}
	file, exists := timeline.GetJSON[record](tx, recordKey(id))
	if !exists || row == nil && !file.counts(c) {
		return
	}
	// A carrier may end before a rebuild has found it, and was a use all the same.
	if showsUse := !ended || row == nil && !file.Tracked; showsUse && (c.Imported || c.By == file.Uploader) {
		file.Used = true
	}
	if row != nil {
		file.count(row, -1)
	}
	if !ended {
		mark := []byte{}
		if c.Report {
			mark = []byte(reportMark)
		}
		tx.Put(key, mark)
		file.count(mark, 1)
		file.Kept = file.Kept || file.Carriers >= maxCarriers
	}
	s.putAndReview(tx, file)
}

// counts reports whether a carrier matters. To a file that is kept only reports do, since they outlast its deletion.
func (f record) counts(c Carrier) bool { return c.Report || !f.Kept }

// count adds a carrier's row to the totals, or with -1 takes it out.
func (f *record) count(row []byte, n int64) {
	f.Carriers = max(f.Carriers+n, 0)
	if string(row) == reportMark {
		f.Reports = max(f.Reports+n, 0)
	}
}

// Finder is shown a row of the store. If a feature's carrier is stored there, it returns that with its links.
type Finder func(s timeline.Source, key timeline.Key, value []byte) (Carrier, []string)

// SetFinders lets imserver check and Rebuild find carriers. It is called before the DB starts.
func (s *Service) SetFinders(finders ...Finder) { s.finders = finders }

// Rebuild returns the step that tells files of their carriers. It is called before the DB starts.
//
// The step only adds carriers, so a file that it finds in nothing stays. It speaks from the carrier's own shard,
// so a recall that races with it leaves no carrier behind.
func (s *Service) Rebuild() timeline.Visitor {
	return timeline.Derive(s.db, "file.find_carrier", mayCarry, func(tx *timeline.Tx, key timeline.Key, value []byte) {
		carrier, links := s.carrierAt(tx, key, value)
		s.Carry(tx, carrier, nil, links)
	})
}

// knowsCarriers reports whether the file has heard of all its carriers. Until it has, it stays.
func (f record) knowsCarriers(s timeline.Source) bool { return f.Tracked || timeline.Rebuilt(s) }

// mayCarry tells nearly all rows apart from carriers without decoding them.
func mayCarry(key timeline.Key, value []byte) bool {
	return bytes.Contains(value, []byte(Path)) && !key.Partition.Owner().IsShard()
}

func (s *Service) carrierAt(from timeline.Source, key timeline.Key, value []byte) (Carrier, []string) {
	if !mayCarry(key, value) {
		return Carrier{}, nil
	}
	for _, find := range s.finders {
		if c, links := find(from, key, value); len(links) > 0 {
			return c, links
		}
	}
	return Carrier{}, nil
}
