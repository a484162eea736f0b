package conversation

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const (
	messagesPerRead = 128
	// One command of an erasure changes at most this many messages, and makes about this much news of them.
	erasedPerCommand = 64
	newsPerCommand   = 2048
)

// erasure takes an erased user out of conversations: first those that they are in, and then those that have their footprints.
type erasure struct {
	*Service
	part    *timeline.Command[partingCommand, api.Empty]
	unwrite *timeline.Command[unwriteCommand, api.Empty]
}

// Personal defines the commands of an erasure, and returns what chat keeps of a user.
func (s *Service) Personal() []personal.Part {
	db := s.options.DB
	x := erasure{
		Service: s,
		part:    timeline.Define(db, "conversation.erase_member", (*partingCommand).plan, s.runParting),
		unwrite: timeline.Define(db, "message.erase", (*unwriteCommand).plan, s.runUnwrite),
	}
	return []personal.Part{
		{Name: "conversations", Erase: x.leaveNext, Export: s.exportConversations},
		{Name: "channels", Erase: x.leaveNextChannel},
		{Name: "messages", Erase: x.followNext, Export: personal.ExportAt(db, chatSort, exportRun), FindFootprints: findGroupFootprints},
	}
}

// erasurePlace is past the entry or the footprint at after, and past the message at seq in the one at place.
type erasurePlace struct {
	after, place string
	seq          uint64
}

func (p erasurePlace) next() string { return string(codec.Encode(p)) }

func (x erasure) leaveNext(ctx context.Context, user, from string) (personal.Progress, error) {
	at := codec.Decode[erasurePlace]([]byte(from))
	rows, err := x.options.DB.Scan(ctx, account.Owner(user).Home().Prefix(entryPrefix, 1).After(at.after))
	if err != nil || len(rows) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := parseConv(strings.TrimPrefix(rows[0].Row, entryPrefix))
	if err != nil {
		return personal.Progress{}, err
	}
	if at.place != rows[0].Row { // it is another than the last step had
		at.place, at.seq = rows[0].Row, 0
	}
	who, progress := actor{c, user}, personal.Progress{Done: true}
	if c.kind == direct {
		progress, at.seq, err = x.unwriteSome(ctx, who, at.seq, math.MaxInt64)
	}
	if err == nil && progress.Done {
		err = x.leave(ctx, partingCommand{actor: who, Through: at.seq})
		at = erasurePlace{after: rows[0].Row}
	}
	progress.Next, progress.Done = at.next(), false
	return progress, err
}

func (x erasure) leaveNextChannel(ctx context.Context, user, from string) (personal.Progress, error) {
	rows, err := x.options.DB.Scan(ctx, channelsOf(user).Prefix("", 1).After(from))
	if err != nil || len(rows) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := parseConv(rows[0].Row)
	if err == nil {
		err = x.leave(ctx, partingCommand{actor: actor{c, user}})
	}
	return personal.Progress{Next: rows[0].Row}, err
}

func (x erasure) followNext(ctx context.Context, user, from string) (personal.Progress, error) {
	at := codec.Decode[erasurePlace]([]byte(from))
	found, next, err := account.Footprints(ctx, x.options.DB, user, chatSort, at.after, 1)
	if err != nil || len(found) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := parseConv(found[0].Name)
	if err != nil {
		return personal.Progress{}, err
	}
	if at.place != next { // it is another than the last step had
		at.place, at.seq = next, 0
		if err := x.leave(ctx, partingCommand{actor: actor{c, user}}); err != nil {
			return personal.Progress{}, err
		}
	}
	after, last := runOf(found[0])
	progress, seq, err := x.unwriteSome(ctx, actor{c, user}, max(at.seq, after), last)
	at.seq = seq
	if progress.Done {
		at = erasurePlace{after: next}
	}
	progress.Next, progress.Done = at.next(), false
	return progress, err
}

// runOf returns the messages of a footprint: those after one seq, through another.
func runOf(f account.Footprint) (after, last uint64) {
	return max(f.Number*messagesPerRun, 1) - 1, (f.Number+1)*messagesPerRun - 1
}

// nextMessages returns some of the messages after a seq and through last, and the seq that they reach. None are left if that is after itself.
func (c conv) nextMessages(s timeline.Source, after, last uint64) (_ []timeline.Event[stored], through uint64) {
	head := c.messages().Head(s)
	first := max(after, head.Floor) + 1
	through = max(after, min(last, head.Seq, first+messagesPerRead-1))
	return c.messages().Events(s, first, through), through
}

// unwriteSome erases some of the user's messages and reactions after a seq, and returns the seq that it has passed.
// It waits while its earlier news is still on the way, which the conversation's next message would queue behind.
func (x erasure) unwriteSome(ctx context.Context, who actor, after, last uint64) (progress personal.Progress, passed uint64, _ error) {
	c, in := who.Conv, &unwriteCommand{actor: who}
	err := personal.Read(ctx, x.options.DB, func(s timeline.Source) error {
		room := min(max(newsPerCommand/(len(c.roster(s))+1), 1), erasedPerCommand)
		if x.toMany.Backlog(s, c.owner) > uint64(room) {
			progress.Wait, passed = true, after
			return nil
		}
		var events []timeline.Event[stored]
		events, passed = c.nextMessages(s, after, last)
		holdsUser := func(e timeline.Event[stored]) bool {
			return e.Value.from == who.User || slices.ContainsFunc(allParts, func(part messagePart) bool { return part.holdsUser(s, who, storedOf(e)) })
		}
		for i, own := range timeline.Map(s, events, holdsUser) {
			if own && len(in.Seqs) == room {
				passed = events[i].Seq - 1
				break
			} else if own {
				in.Seqs = append(in.Seqs, events[i].Seq)
			}
		}
		progress.Erased, progress.Done = len(in.Seqs), passed >= min(last, c.messages().Head(s).Seq)
		return nil
	})
	if err == nil && len(in.Seqs) > 0 {
		_, err = x.unwrite.Do(ctx, in)
	}
	return progress, passed, err
}

type unwriteCommand struct {
	actor
	Seqs []uint64 `json:"seqs"`
}

func (in *unwriteCommand) plan() timeline.Plan {
	return personal.Plan(in.Conv.owner.Slot(), 4*len(in.Seqs))
}

func (s *Service) runUnwrite(tx *timeline.Tx, in *unwriteCommand) (api.Empty, error) {
	c := in.Conv
	var keys []timeline.Key
	for _, seq := range in.Seqs {
		keys = append(keys, c.reactionsKey(seq, in.User), c.streamKey(seq), updatesKey(messageRef{c, seq}))
	}
	tx.Prefetch(keys...)
	for _, e := range c.messages().Events(tx, in.Seqs[0], in.Seqs[len(in.Seqs)-1]) {
		if slices.Contains(in.Seqs, e.Seq) {
			s.unwrite(tx, in.actor, e)
		}
	}
	return api.Empty{}, nil
}

// unwrite takes a user out of a message's parts. If the message is theirs, it is left recalled and from nobody;
// an announcement only loses its author.
func (s *Service) unwrite(tx *timeline.Tx, by actor, e timeline.Event[stored]) {
	c, m, changed := by.Conv, e.Value.parse(tx), false
	for _, part := range allParts {
		if part.eraseUser(tx, by, m) {
			changed = true
		}
	}
	isOwn := m.From == by.User
	if isOwn {
		c.owner.Once(m.From, m.ClientID).Forget(tx)
		m.From, m.ClientID = backend, ""
	}
	switch {
	case isOwn && !m.Recalled && !m.isAnnouncement():
		s.erase(tx, c, m)
	case isOwn || changed:
		s.tellChanged(tx, c, c.replace(tx, m))
	}
}
