package conversation

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/relation"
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
	eraseMember   *timeline.Command[eraseMemberCommand, api.Empty]
	eraseMessages *timeline.Command[eraseMessagesCommand, api.Empty]
	// recallSince, if set, makes the same walk only recall the messages that the user has written since then.
	recallSince time.Time
}

func (x erasure) onlyRecalls() bool { return !x.recallSince.IsZero() }

func (x erasure) recalling(since time.Time) erasure { x.recallSince = since; return x }

// Personal defines the commands of an erasure, and returns what chat keeps of a user.
func (s *Service) Personal() []personal.Part {
	db := s.options.DB
	x := erasure{
		Service:       s,
		eraseMember:   timeline.Define(db, "conversation.erase_member", (*eraseMemberCommand).plan, s.runEraseMember),
		eraseMessages: timeline.Define(db, "message.erase", (*eraseMessagesCommand).plan, s.runEraseMessages),
	}
	return []personal.Part{
		{Name: "conversations", Erase: x.leaveNext, Export: s.exportConversations, EraseTeam: s.deleteOfTeam,
			Recall: func(since time.Time) personal.Step { return x.recalling(since).leaveNext }},
		{Name: "channels", Erase: x.leaveNextChannel},
		{Name: "messages", Erase: x.followNext, Export: personal.ExportAt(db, chatSort, exportRun), FindFootprints: findGroupFootprints,
			Recall: func(since time.Time) personal.Step { return x.recalling(since).followNext }},
		s.strangers.Personal(),
	}
}

// erasureCheckpoint is past the entry or the footprint at after, and past the message at seq in the one at current.
type erasureCheckpoint struct {
	after, current string
	seq            uint64
}

func (p erasureCheckpoint) next() string { return string(codec.Encode(p)) }

func (x erasure) leaveNext(ctx context.Context, user, from string) (personal.Progress, error) {
	at := codec.Decode[erasureCheckpoint]([]byte(from))
	rows, err := x.options.DB.Scan(ctx, account.Owner(user).Home().Prefix(chatlist.EntryPrefix, 1).After(at.after))
	if err != nil || len(rows) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := conv.Parse(strings.TrimPrefix(rows[0].Row, chatlist.EntryPrefix))
	if err != nil {
		return personal.Progress{}, err
	}
	if at.current != rows[0].Row { // it is another than the last step had
		at.current, at.seq = rows[0].Row, 0
	}
	who, progress := membership.Actor{Conv: c, User: user}, personal.Progress{Done: true}
	if isReadWhole(c) {
		progress, at.seq, err = x.eraseSomeMessages(ctx, who, at.seq, math.MaxInt64)
	}
	if err == nil && progress.Done {
		err = x.leave(ctx, eraseMemberCommand{Actor: who, Through: at.seq})
		at = erasureCheckpoint{after: rows[0].Row}
	}
	progress.Next, progress.Done = at.next(), false
	return progress, err
}

func (x erasure) leaveNextChannel(ctx context.Context, user, from string) (personal.Progress, error) {
	rows, err := x.options.DB.Scan(ctx, chatlist.ChannelsOf(user).Prefix("", 1).After(from))
	if err != nil || len(rows) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := conv.Parse(rows[0].Row)
	if err == nil {
		err = x.leave(ctx, eraseMemberCommand{Actor: membership.Actor{Conv: c, User: user}})
	}
	return personal.Progress{Next: rows[0].Row}, err
}

func (x erasure) followNext(ctx context.Context, user, from string) (personal.Progress, error) {
	at := codec.Decode[erasureCheckpoint]([]byte(from))
	found, next, err := account.Footprints(ctx, x.options.DB, user, chatSort, at.after, 1)
	if err != nil || len(found) == 0 {
		return personal.Progress{Done: true}, err
	}
	c, err := conv.Parse(found[0].Name)
	if err != nil {
		return personal.Progress{}, err
	}
	if at.current != next { // it is another than the last step had
		at.current, at.seq = next, 0
		if err := x.leave(ctx, eraseMemberCommand{Actor: membership.Actor{Conv: c, User: user}}); err != nil {
			return personal.Progress{}, err
		}
	}
	after, last := runOf(found[0])
	progress, seq, err := x.eraseSomeMessages(ctx, membership.Actor{Conv: c, User: user}, max(at.seq, after), last)
	at.seq = seq
	if progress.Done {
		at = erasureCheckpoint{after: next}
	}
	progress.Next, progress.Done = at.next(), false
	return progress, err
}

// runOf returns the messages of a footprint: those after one seq, through another.
func runOf(f account.Footprint) (after, last uint64) {
	return max(f.Number*messagesPerRun, 1) - 1, (f.Number+1)*messagesPerRun - 1
}

// nextMessages returns some of the messages after a seq and through last, and the seq that they reach. None are left if that is after itself.
func nextMessages(s timeline.Source, c conv.Conv, after, last uint64) (_ []timeline.Event[conv.Stored], through uint64) {
	head := c.Messages().Head(s)
	first := max(after, head.Floor) + 1
	through = max(after, min(last, head.Seq, first+messagesPerRead-1))
	return c.Messages().Events(s, first, through), through
}

// eraseSomeMessages erases some of the user's messages and reactions after a seq, and returns the seq that it has passed.
// It waits while its earlier news is still on the way, which the conversation's next message would queue behind.
func (x erasure) eraseSomeMessages(ctx context.Context, who membership.Actor, after, last uint64) (progress personal.Progress, passed uint64, _ error) {
	c, in := who.Conv, &eraseMessagesCommand{Actor: who, OnlyRecall: x.onlyRecalls()}
	err := personal.Read(ctx, x.options.DB, func(s timeline.Source) error {
		room := min(max(newsPerCommand/(len(membership.Roster(s, c))+1), 1), erasedPerCommand)
		if x.toMany.Backlog(s, c.Owner) > uint64(room) {
			progress.Wait, passed = true, after
			return nil
		}
		if x.onlyRecalls() {
			after = max(after, personal.OlderThrough(s, c.Messages(), x.recallSince))
		}
		var events []timeline.Event[conv.Stored]
		events, passed = nextMessages(s, c, after, last)
		holdsUser := func(e timeline.Event[conv.Stored]) bool {
			if x.onlyRecalls() {
				return e.Value.From == who.User && !conv.SentAt(e.ID, e.Value).Before(x.recallSince) && parseMessage(s, e.Value).isRecallable()
			}
			return e.Value.From == who.User || slices.ContainsFunc(allParts, func(part messagePart) bool { return part.holdsUser(s, who, conv.StoredOf(e)) })
		}
		for i, own := range timeline.Map(s, events, holdsUser) {
			if own && len(in.Seqs) == room {
				passed = events[i].Seq - 1
				break
			} else if own {
				in.Seqs = append(in.Seqs, events[i].Seq)
			}
		}
		progress.Erased, progress.Done = len(in.Seqs), passed >= min(last, c.Messages().Head(s).Seq)
		return nil
	})
	if err == nil && len(in.Seqs) > 0 {
		_, err = x.eraseMessages.Do(ctx, in)
	}
	return progress, passed, err
}

type eraseMessagesCommand struct {
	membership.Actor
	Seqs       []uint64 `json:"seqs"`
	OnlyRecall bool     `json:"only_recall,omitzero"`
}

func (in *eraseMessagesCommand) plan() timeline.Plan {
	return personal.Plan(in.Conv.Owner.Slot(), 4*len(in.Seqs))
}

func (s *Service) runEraseMessages(tx *timeline.Tx, in *eraseMessagesCommand) (api.Empty, error) {
	c := in.Conv
	var keys []timeline.Key
	for _, seq := range in.Seqs {
		keys = append(keys, reactionsKey(c, seq, in.User), streamKey(c, seq), conv.UpdatesKey(conv.MessageRef{Conv: c, Seq: seq}))
	}
	tx.Prefetch(keys...)
	for _, e := range c.Messages().Events(tx, in.Seqs[0], in.Seqs[len(in.Seqs)-1]) {
		if !slices.Contains(in.Seqs, e.Seq) {
			continue
		}
		if !in.OnlyRecall {
			s.eraseFromMessage(tx, in.Actor, e)
		} else if m := parseMessage(tx, e.Value); m.From == in.User && m.isRecallable() {
			s.recallMessage(tx, c, m)
		}
	}
	return api.Empty{}, nil
}

func (m *message) isRecallable() bool { return !m.Recalled && !m.isAnnouncement() }

// eraseFromMessage takes a user out of a message's parts. If the message is theirs, it is left recalled and from nobody;
// an announcement only loses its author.
func (s *Service) eraseFromMessage(tx *timeline.Tx, by membership.Actor, e timeline.Event[conv.Stored]) {
	c, m, changed := by.Conv, parseMessage(tx, e.Value), false
	for _, part := range allParts {
		if part.eraseUser(tx, by, m) {
			changed = true
		}
	}
	isOwn := m.From == by.User
	if isOwn {
		forgetClientID(tx, c, m)
		m.From, m.ClientID = conv.Backend, ""
	}
	switch {
	case isOwn && m.isRecallable():
		s.recallMessage(tx, c, m)
	case isOwn || changed:
		s.tellChanged(tx, c, replaceMessage(tx, c, m))
	}
}

// eraseMemberCommand takes an erased user out of a conversation, and leaves it nothing that a new user of the ID
// would inherit. A repeat changes nothing.
type eraseMemberCommand struct {
	membership.Actor
	// Through is how far a direct chat has been searched for their messages.
	Through uint64   `json:"through,omitzero"`
	Unfit   []string `json:"unfit,omitempty"`
}

func (in *eraseMemberCommand) plan() timeline.Plan { return personal.Plan(in.Conv.Owner.Slot(), 16) }

func (x erasure) leave(ctx context.Context, in eraseMemberCommand) (err error) {
	if x.onlyRecalls() {
		return nil
	}
	if in.Conv.IsJoined() {
		in.Unfit, err = x.unfitSuccessors(ctx, in.Conv, []string{in.User})
	}
	if err == nil {
		_, err = x.eraseMember.Do(ctx, &in)
	}
	return err
}

func (s *Service) runEraseMember(tx *timeline.Tx, in *eraseMemberCommand) (api.Empty, error) {
	c, user := in.Conv, in.User
	m, isMember := membership.Find(tx, c, user)
	switch {
	case c.Kind == conv.Direct:
		s.eraseFromDirect(tx, in, m)
	case c.Kind == conv.Thread:
		membership.Unfollow(tx, c, user)
		tx.Delete(membership.Key(c, user))
	case isMember:
		s.remove(tx, membership.Actor{Conv: c, User: conv.Backend}, []string{user}, "left", in.Unfit)
	}
	if !isMember || !c.IsJoined() { // or remove has told them
		s.tell(tx, c, []string{user}, conv.News{What: conv.WasRemoved}, nil)
	}
	membership.Forget(tx, c, user, m)
	s.clearIfAbandoned(tx, c)
	return api.Empty{}, nil
}

// clearIfAbandoned drops the name, avatar and custom of a group or a channel that users made and that has no
// member left. While it has members those are theirs, but now nobody could change what the erased user wrote there.
func (s *Service) clearIfAbandoned(tx *timeline.Tx, c conv.Conv) {
	if c.IsJoined() && !c.IsKeyed() && membership.Exists(tx, c) && membership.Size(tx, c) == 0 {
		s.putDetails(tx, c, conv.Details{}, files.Carrier{})
	}
}

// eraseFromDirect hides all that the chat holds from whoever has the ID next, and turns its retention off. The peer keeps
// the messages.
func (s *Service) eraseFromDirect(tx *timeline.Tx, in *eraseMemberCommand, m membership.Member) {
	c, peer := in.Conv, in.Conv.Peer(in.User)
	head := c.Messages().Head(tx)
	for seq := max(in.Through, head.Floor) + 1; seq <= head.Seq; seq++ { // which have come since the search
		if e := c.Messages().Event(tx, seq); !e.Empty {
			s.eraseFromMessage(tx, in.Actor, e)
		}
	}
	if head.Seq == 0 {
		tx.Delete(membership.Key(c, in.User))
		return
	}
	s.answerRequest(tx, membership.Actor{Conv: c, User: peer}, false) // or it would join the peer's other chats
	s.endRequest(tx, c, relation.Knocks)
	membership.Put(tx, c, in.User, membership.Member{Hidden: head.Seq, Cleared: head.Seq, Read: m.Read, Delivered: m.Delivered})
	if c.Settings(tx).RetentionSeconds != 0 { // with no announcement, which would be a new message to the erased user
		c.ChangeSettings(tx, func(set *conv.Settings) { set.RetentionSeconds = 0 })
		s.tell(tx, c, conv.Without(membership.Roster(tx, c), in.User), conv.News{What: conv.WasUpdated}, nil)
	}
	pair := in.Pair(tx)
	pair.Mine, pair.Theirs = pair.Mine&^relation.Wrote, pair.Theirs&^relation.Wrote
	relation.Put(tx, in.User, peer, pair)
}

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
