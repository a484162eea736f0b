package search

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
)

// maxBacklog is the changes that a shard keeps for an engine that is away. After that it is built anew.
const maxBacklog = 5_000_000

// logKind names what has changed, and holds nothing that a user wrote.
var logKind = timeline.Kind[subject]{
	Name:   "searchlog",
	Author: timeline.Nobody[subject],
	Layout: &timeline.Layout[subject]{Encode: codec.Encode[subject], Decode: codec.Decode[subject]},
}

// shard is what the store holds for one part of the index.
type shard struct {
	db       *timeline.DB
	number   int
	buildKey timeline.Key
	log      timeline.Timeline[subject]
}

// build is the record of a part's latest build. It is zero if there is none.
type build struct {
	id timeline.ID
	// from is where the log stood when it began.
	from          uint64
	done          bool
	unknownFields codec.Rest
}

func (sh shard) build(s timeline.Source) build {
	if b := codec.Decode[build](s.Get(sh.buildKey)); b.id > sh.db.Sharding().Since {
		return b
	}
	return build{}
}

func (sh shard) plan() timeline.Plan {
	return timeline.Plan{Slot: sh.buildKey.Partition.Slot(), Lane: timeline.Live}
}

// invalidate deletes the build's record, so that the part is built anew.
func (sh shard) invalidate(tx *timeline.Tx) {
	if tx.Get(sh.buildKey) != nil {
		tx.Delete(sh.buildKey)
	}
}

// changed runs in each command that changes a text. With search off, it costs a look at one cached row.
func (s *Service) changed(tx *timeline.Tx, what subject) {
	sh := s.possible[tx.Shard()]
	if s.options.Index == nil {
		sh.invalidate(tx)
		return
	}
	b, head := sh.build(tx), sh.log.Head(tx)
	if b.id == 0 || head.Seq >= max(head.Floor, b.from)+maxBacklog {
		sh.invalidate(tx)
		return
	}
	seq := sh.log.Append(tx, what).Seq
	if f := s.followers[sh.number].Load(); f != nil {
		tx.After(func() { f.grew(seq) })
	}
}

// Rules returns what imserver check knows of search. A follower that meets a blank in its log builds anew.
func (s *Service) Rules() check.Rules { return check.Rules{Refilled: []string{logKind.Name}} }

// WatchRepairs makes each repair by another feature's rules invalidate the index, since no observer hears of repairs.
func (s *Service) WatchRepairs(rules check.Rules) check.Rules {
	watched := rules
	watched.Patches = map[string]check.Patch{}
	for name, patch := range rules.Patches {
		watched.Patches[name] = func(tx *timeline.Tx, h check.Hole) {
			patch(tx, h)
			s.possible[tx.Shard()].invalidate(tx)
		}
	}
	if rules.Reconcile == nil {
		return watched
	}
	watched.Reconcile = func(from timeline.Source, key timeline.Key, value []byte) []check.Finding {
		found := rules.Reconcile(from, key, value)
		for i, f := range found {
			if f.Mend != nil {
				found[i].Mend = func(tx *timeline.Tx) {
					f.Mend(tx)
					s.possible[tx.Shard()].invalidate(tx)
				}
			}
		}
		return found
	}
	return watched
}
