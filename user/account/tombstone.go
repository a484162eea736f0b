package account

import (
	"context"
	"sync/atomic"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
)

// Tombstone stands in the place of an erased user's account, until the ID is remade.
type Tombstone struct {
	Job timeline.ID
	// Unfinished lasts until the job is done. Again says that the user has gained something since its round began.
	Unfinished, Again bool
	// LacksFootprints is what the function of that name said as the user was erased.
	LacksFootprints bool
	unknownFields   codec.Rest
}

// TombstoneKey names a user's tombstone.
func TombstoneKey(user string) timeline.Key { return Owner(user).Key("erased") }

// TombstoneOf returns a user's tombstone, and whether they are erased.
func TombstoneOf(s timeline.Source, user string) (Tombstone, bool) {
	record := s.Get(TombstoneKey(user))
	return codec.Decode[Tombstone](record), record != nil
}

// Put stores a user's tombstone.
func (t Tombstone) Put(tx *timeline.Tx, user string) { tx.Put(TombstoneKey(user), codec.Encode(t)) }

// IsErased reports whether a user has been erased, and not remade.
func IsErased(s timeline.Source, user string) bool { return s.Get(TombstoneKey(user)) != nil }

// Erased is the error for addressing such a user.
func Erased(user string) error {
	message := "user " + api.Quote(user) + " has been erased; only PUT /v1/admin/users/{user} makes the ID again"
	return &problem.Error{Code: problem.NotFound, Message: message, Erased: true}
}

// LacksFootprints reports whether a user may have written without leaving any, as one may who was made without
// a Naming. The store's rebuild finds theirs.
func LacksFootprints(s timeline.Source, user string) bool {
	if tombstone, erased := TombstoneOf(s, user); erased {
		return tombstone.LacksFootprints && tombstone.Unfinished
	}
	return string(s.Get(Directory(Slot(user)).Key(user))) != announced
}

// ErasureTopic is where every node hears that some user no longer exists, or has changed who may write to them.
const ErasureTopic = "users:erased"

// Delete replaces an account with the tombstone of a job, and closes the user's connections.
func Delete(tx *timeline.Tx, user string, job timeline.ID) {
	was, _ := Get(tx, user)
	Tombstone{Job: job, Unfinished: true, LacksFootprints: LacksFootprints(tx, user)}.Put(tx, user)
	Namings(tx.Shard()).Append(tx, Naming{User: user, Was: was.Name, Gone: true})
	moveMember(tx, user, was.Teams, nil)
	tx.Delete(Key(user))
	tx.Delete(Directory(Slot(user)).Key(user))
	tx.Publish(bus.Message{Topic: ErasureTopic, Kind: bus.Event})
	tx.Publish(bus.Message{Topic: Topic(user), Kind: bus.Recheck})
}

// Eraser is what erases users, as the features below it need it.
type Eraser interface {
	// Resume has an erased user's job go round again. tx holds the user's slot.
	Resume(tx *timeline.Tx, user string)
	// Remake makes a new user of an ID, if it is that of an erased one.
	Remake(ctx context.Context, user string) error
}

// SetEraser is called before the DB starts.
func (r *Registry) SetEraser(e Eraser) { r.eraser = e }

// Gained says that a user's rows now lead to something more. If they are erased, as when a write was on its
// way at the time, that is erased too.
func (r *Registry) Gained(tx *timeline.Tx, user string) {
	if IsErased(tx, user) {
		r.eraser.Resume(tx, user)
	}
}

// Remake is the Eraser's.
func (r *Registry) Remake(ctx context.Context, user string) error { return r.eraser.Remake(ctx, user) }

// Memo is a cache of what is true for as long as no user is erased, or changes who may write to them.
type Memo struct {
	names atomic.Pointer[recent.Map[struct{}]]
}

// NewMemo is called before the DB starts.
func (r *Registry) NewMemo() *Memo {
	m := &Memo{}
	m.forget()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.memos = append(r.memos, m)
	return m
}

// Names returns the cache. Take it before the read whose result is added, so that an erasure between the two
// discards that result.
func (m *Memo) Names() *recent.Map[struct{}] { return m.names.Load() }

func (m *Memo) forget() { m.names.Store(recent.New[struct{}](recent.Life)) }

// Receive implements bus.Listener, for ErasureTopic.
func (r *Registry) Receive(bus.Message) { r.Missed() }

// Missed implements bus.Listener.
func (r *Registry) Missed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.memos {
		m.forget()
	}
}
