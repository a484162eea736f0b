package sync

import (
	"context"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/account"
)

// Remind has a user's connections and long polls look at what they are owed, once tx is committed.
func Remind(tx *timeline.Tx, user string) { tx.Publish(reminder(user)) }

// RemindSlot is Remind for all the users of a slot, with one hint to each node.
func RemindSlot(tx *timeline.Tx, slot timeline.Slot) {
	tx.Publish(bus.Message{Topic: slotsTopic, Kind: bus.Owed, Seq: uint64(slot)})
}

func reminder(user string) bus.Message {
	return bus.Message{Topic: account.Topic(user), Kind: bus.Owed}
}

const (
	slotsTopic = "owed"
	// remindAfter lets the slots of a broadcast share a look through the node's listeners.
	remindAfter = 100 * time.Millisecond
	retryAfter  = time.Second
)

// reminders reminds the users who listen on this node. It needs no closing: a timer that outlasts the node reaches nobody.
type reminders struct {
	hub *bus.Hub

	mu       sync.Mutex
	slots    *[timeline.Slots]bool // whose users are about to be reminded; nil if none are
	retrying map[string]bool       // by user
}

// Listen has this node hear RemindSlot. It is called once, after the hub has joined the other nodes.
func (s *Service) Listen(ctx context.Context) {
	s.db.Hub().Subscribe(ctx, slotsTopic, s.settler.reminders)
}

// Receive implements bus.Listener.
func (r *reminders) Receive(m bus.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due()[m.Seq%timeline.Slots] = true
}

// Missed implements bus.Listener.
func (r *reminders) Missed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	slots := r.due()
	for slot := range slots {
		slots[slot] = true
	}
}

// due needs mu.
func (r *reminders) due() *[timeline.Slots]bool {
	if r.slots == nil {
		r.slots = new([timeline.Slots]bool)
		time.AfterFunc(remindAfter, r.remindSlots)
	}
	return r.slots
}

func (r *reminders) remindSlots() {
	r.mu.Lock()
	slots := r.slots
	r.slots = nil
	r.mu.Unlock()
	for _, user := range r.hub.Heard(account.Topic("")) {
		if slots[account.Slot(user)] {
			r.hub.Deliver(reminder(user))
		}
	}
}

// retry reminds a user shortly, however often it is called meanwhile.
func (r *reminders) retry(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.retrying[user] {
		return
	}
	r.retrying[user] = true
	time.AfterFunc(retryAfter, func() {
		r.mu.Lock()
		delete(r.retrying, user)
		r.mu.Unlock()
		r.hub.Deliver(reminder(user))
	})
}
