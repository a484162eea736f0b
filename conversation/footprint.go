package conversation

import (
	"strconv"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A user's entries lead to their direct chats, and those are read whole. In any other conversation they leave
// a footprint for each run of messages that they write in or react in, which lasts after they leave.

const (
	chatSort       = "chat"
	messagesPerRun = 512
)

// isReadWhole reports whether a user's erasure and export read all of a conversation, which then needs no footprints.
func isReadWhole(c conv.Conv) bool { return c.Kind == conv.Direct }

func footprintOf(c conv.Conv, seq uint64) account.Footprint {
	return account.Footprint{Sort: chatSort, Name: c.Name, Number: seq / messagesPerRun}
}

// noteFootprint says that the actor has written or reacted to a message. For all but their first in a run, it
// costs a look at their record.
func (s *Service) noteFootprint(tx *timeline.Tx, a membership.Actor, seq uint64) {
	c := a.Conv
	if isReadWhole(c) || a.User == conv.Backend {
		return
	}
	f, record := footprintOf(c, seq), tx.Get(membership.Key(c, a.User))
	m := codec.Decode[membership.Member](record)
	if m.NotedRun == f.Number+1 {
		return
	}
	s.options.Accounts.Note(tx, a.User, f)
	if record != nil {
		m.NotedRun = f.Number + 1
		membership.Put(tx, c, a.User, m)
	}
}

// noteStranger says that a conversation keeps something of a user who is not a member, such as a ban.
func (s *Service) noteStranger(tx *timeline.Tx, c conv.Conv, user string) {
	s.options.Accounts.Note(tx, user, footprintOf(c, c.Messages().Head(tx).Seq))
}

// findGroupFootprints reports who made a group, or wrote or reacted in one. Channels and threads never lack footprints.
func findGroupFootprints(s timeline.Source, key timeline.Key, value []byte, found func(string, account.Footprint)) {
	owner := key.Partition.Owner()
	if creator, isUser := account.UserOf(owner); isUser && strings.HasPrefix(string(key.Partition), string(owner.Part("!"+string(conv.Group)+"\x00"))) {
		found(creator, account.Footprint{Sort: account.LoneRecords, Name: string(key.Partition)})
	}
	c, isConv := conv.OwnerOf(key)
	if !isConv || c.Kind != conv.Group {
		return
	}
	if digits, isReaction := strings.CutPrefix(string(key.Partition), string(owner.Part("reactions/"))); isReaction {
		seq, _ := strconv.ParseUint(digits, 10, 64) // reactionPartitions wrote it
		found(key.Row, footprintOf(c, seq))
	}
	if e, isMessage := conv.MessageKind.EventAt(s, key, value); isMessage && e.Value.From != conv.Backend {
		found(e.Value.From, footprintOf(c, e.Seq))
	}
}
