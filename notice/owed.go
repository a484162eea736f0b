package notice

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Where a broadcast has many users in one slot, nothing is written for each. The slot's log gets one event that
// names them, and they are owed the notice, as they later are its withdrawal.
//
//   - Each user has a place in their slot's log. Settling lands what names them, and moves that place, in one commit.
//   - Reading their sync or their notices settles them. So does whatever is about to land a notice in their
//     list directly, which keeps the list in order.
//   - A few users of a slot are landed in directly, since all of the slot's users have to read past an event of its log.

const (
	minOwed, maxOwed = 16, 1024 // users of one event
	// maxSettled is how much of a log one command settles for one user, and maxSettledInAll for several.
	maxSettled, maxSettledInAll = 64, 512
	digestSize                  = 12
)

// owedNotice is an event of a slot's log.
type owedNotice struct {
	ID        timeline.ID `json:"id"`
	Withdrawn bool        `json:"withdrawn,omitzero"`
	// digests has that of each user, so that an event is small and an erasure need not rewrite it.
	digests []byte
}

// digestOf is cryptographic, since users may choose their IDs.
func digestOf(user string) []byte {
	sum := sha256.Sum256([]byte(user))
	return sum[:digestSize]
}

func (o owedNotice) names(digest []byte) bool {
	for one := range slices.Chunk(o.digests, digestSize) {
		if bytes.Equal(one, digest) {
			return true
		}
	}
	return false
}

// debts keeps the slots' logs, and settles users.
type debts struct {
	db      *timeline.DB
	lists   *lists
	toSlots *timeline.Fanout
	command *timeline.Command[[]settlement, api.Empty]
}

func newDebts(o Options, lists *lists) *debts {
	d := &debts{db: o.DB, lists: lists}
	d.toSlots = timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "notice.owe", Lane: timeline.Bulk,
		Owner: func(target string) timeline.Owner { return owedIn(slotNamed(target)).Owner() },
		Land: func(tx *timeline.Tx, target string, payload, _ []byte) {
			owedIn(slotNamed(target)).Append(tx, codec.Decode[owedNotice](payload))
			imsync.RemindSlot(tx, slotNamed(target))
		},
	})
	d.command = timeline.Define(o.DB, "notice.settle", planSettling, d.runSettle)
	lists.settle = o.Sync.AddDebtor(imsync.Debtor{
		Keys: func(keys []timeline.Key, user string) []timeline.Key {
			return append(keys, settledKey(user), owedIn(account.Slot(user)).HeadKey())
		},
		Owes:   func(s timeline.Source, user string) bool { return unsettled(s, user).Len() > 0 },
		Settle: func(ctx context.Context, user string) (bool, error) { return d.settle(ctx, []string{user}) },
	})
	return d
}

func slotNamed(target string) timeline.Slot {
	slot, _ := strconv.Atoi(target) // this package wrote it
	return timeline.Slot(slot)
}

// divide prepares the sends that owe a notice to some users, who are in order of slot. It returns the rest of them.
func (d *debts) divide(users []string, o owedNotice) (owing []timeline.Batch, rest []string) {
	for len(users) > 0 {
		slot, n := account.Slot(users[0]), 1
		for n < min(len(users), maxOwed) && account.Slot(users[n]) == slot {
			n++
		}
		if n < minOwed {
			rest = append(rest, users[:n]...)
		} else {
			o.digests = make([]byte, 0, n*digestSize)
			for _, user := range users[:n] {
				o.digests = append(o.digests, digestOf(user)...)
			}
			owing = append(owing, d.toSlots.Batch([]string{strconv.Itoa(int(slot))}, codec.Encode(o)))
		}
		users = users[n:]
	}
	return owing, rest
}

// unsettled returns the part of their slot's log that a user has yet to pass.
func unsettled(s timeline.Source, user string) timeline.Span {
	log := owedIn(account.Slot(user))
	s.Prefetch(settledKey(user), log.HeadKey())
	return timeline.Span{First: codec.Decode[uint64](s.Get(settledKey(user))) + 1, Last: log.Head(s).Seq}
}

// settlement is what a user is owed in their slot's log, after one place and through another.
type settlement struct {
	User    string       `json:"user"`
	After   uint64       `json:"after"`
	Through uint64       `json:"through"`
	Notices []owedNotice `json:"notices,omitempty"`
}

// settle settles a run for each of some users, and reports whether any of them has more.
func (d *debts) settle(ctx context.Context, users []string) (more bool, _ error) {
	due, err := timeline.Read(ctx, d.db, func(v *timeline.View) ([]settlement, error) {
		behind := timeline.Filter(v, users, func(user string) bool { return unsettled(v, user).Len() > 0 })
		length := uint64(max(min(maxSettled, maxSettledInAll/max(len(behind), 1)), 1))
		more = slices.ContainsFunc(behind, func(user string) bool { return unsettled(v, user).Len() > length })
		return timeline.Map(v, behind, func(user string) settlement { return nextSettlement(v, user, length) }), nil
	})
	if err != nil {
		return false, err
	}
	return more, timeline.ByShard(d.db, due, func(one settlement) timeline.Slot { return account.Slot(one.User) }, func(some []settlement) error {
		_, err := d.command.Do(ctx, &some)
		return err
	})
}

func nextSettlement(s timeline.Source, user string, length uint64) settlement {
	run, digest := unsettled(s, user), digestOf(user)
	run.Last = min(run.Last, run.First+length-1)
	next, events := settlement{User: user, After: run.First - 1, Through: run.Last}, owedIn(account.Slot(user)).Each(s, run)
	if uint64(len(events)) != run.Len() {
		s.Fail(fmt.Errorf("the notices owed in slot %d lack an event after %d", account.Slot(user), next.After))
	}
	for _, e := range events {
		if e.Value.names(digest) {
			next.Notices = append(next.Notices, owedNotice{ID: e.Value.ID, Withdrawn: e.Value.Withdrawn})
		}
	}
	return next
}

// planSettling gives way to chat, and does not wait behind the bulk work of the broadcast itself.
func planSettling(all *[]settlement) timeline.Plan {
	plan := timeline.Plan{Slot: account.Slot((*all)[0].User), Lane: timeline.Feed}
	for _, one := range *all {
		plan.Weight += 1 + len(one.Notices)
	}
	return plan
}

// runSettle passes over a user whose place has moved since it was read, as when another device was first.
func (d *debts) runSettle(tx *timeline.Tx, all *[]settlement) (api.Empty, error) {
	for _, one := range *all {
		if codec.Decode[uint64](tx.Get(settledKey(one.User))) != one.After {
			continue
		}
		tx.Put(settledKey(one.User), codec.Encode(one.Through))
		for _, o := range one.Notices {
			if o.Withdrawn {
				d.lists.withdraw(tx, one.User, o.ID)
			} else {
				d.lists.add(tx, one.User, o.ID)
			}
		}
	}
	return api.Empty{}, nil
}

// forgive moves a user past all that is in their slot's log.
func forgive(tx *timeline.Tx, user string) {
	if last := owedIn(account.Slot(user)).Head(tx).Seq; last > 0 {
		tx.Put(settledKey(user), codec.Encode(last))
	} else {
		tx.Delete(settledKey(user))
	}
}
