package conversation

import (
	"strconv"
	"strings"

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

func (c conv) footprint(seq uint64) account.Footprint {
	return account.Footprint{Sort: chatSort, Name: c.name, Number: seq / messagesPerRun}
}

// noteFootprint says that the actor has written or reacted to a message. For all but their first in a run, it
// costs a look at their record.
func (s *Service) noteFootprint(tx *timeline.Tx, a actor, seq uint64) {
	c := a.Conv
	if c.kind == direct || a.User == backend {
		return
	}
	f, record := c.footprint(seq), tx.Get(c.memberKey(a.User))
	m := codec.Decode[member](record)
	if m.NotedRun == f.Number+1 {
		return
	}
	s.options.Accounts.Note(tx, a.User, f)
	if record != nil {
		m.NotedRun = f.Number + 1
		c.putMember(tx, a.User, m)
	}
}

// noteStranger says that a conversation keeps something of a user who is not a member, such as a ban.
func (s *Service) noteStranger(tx *timeline.Tx, c conv, user string) {
	s.options.Accounts.Note(tx, user, c.footprint(c.messages().Head(tx).Seq))
}

// findGroupFootprints reports who made a group, or wrote or reacted in one. Channels and threads never lack footprints.
func findGroupFootprints(s timeline.Source, key timeline.Key, value []byte, found func(string, account.Footprint)) {
	owner := key.Partition.Owner()
	if creator, isUser := account.UserOf(owner); isUser && strings.HasPrefix(string(key.Partition), string(owner.Part("!"+string(group)+"\x00"))) {
		found(creator, account.Footprint{Sort: account.LoneRecords, Name: string(key.Partition)})
	}
	if !isOfKind(owner.Name(), group) {
		return
	}
	c, err := parseConv(owner.Name())
	if err != nil {
		return
	}
	if digits, isReaction := strings.CutPrefix(string(key.Partition), string(owner.Part("reactions/"))); isReaction {
		seq, _ := strconv.ParseUint(digits, 10, 64) // reactionParts wrote it
		found(key.Row, c.footprint(seq))
	}
	if e, isMessage := messageKind.EventAt(s, key, value); isMessage && e.Value.from != backend {
		found(e.Value.from, c.footprint(e.Seq))
	}
}
