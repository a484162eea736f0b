package inbox

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/imserver/imserver/timeline"
)

// boxOverhead is roughly what an inbox costs beyond its IDs.
const boxOverhead = 256

// pushChunk bounds how long a push keeps readers waiting.
const pushChunk = 128

// Memory is the Store of an embedded server. Past its size it drops the inboxes that were read longest ago.
type Memory struct {
	limit int

	mu      sync.Mutex
	boxes   *simplelru.LRU[Name, *box] // by when they were read, and bounded by bytes alone
	bytes   int
	tickets uint64
}

type box struct {
	readAt   time.Time
	ticket   uint64 // 0 once complete
	version  uint64
	floor    timeline.ID
	ids      []timeline.ID // ascending
	reserved int           // bytes
}

// NewMemory returns a store of about this many bytes at most.
func NewMemory(bytes int) *Memory {
	m := &Memory{limit: bytes}
	m.boxes, _ = simplelru.NewLRU(math.MaxInt, func(_ Name, b *box) { m.bytes -= b.reserved }) // it refuses only a size below 1
	return m
}

func (m *Memory) find(name Name, now time.Time) *box {
	b, _ := m.boxes.Peek(name)
	if b != nil && now.Sub(b.readAt) > Life {
		m.boxes.Remove(name)
		return nil
	}
	return b
}

// resize notes a change in an inbox's size, and makes room for it.
func (m *Memory) resize(b *box) {
	size := boxOverhead + 8*cap(b.ids)
	m.bytes, b.reserved = m.bytes+size-b.reserved, size
	for m.bytes > m.limit {
		m.boxes.RemoveOldest()
	}
}

// add reports whether the ID is new to the inbox. The one that no longer fits becomes the floor.
func (b *box) add(id timeline.ID) bool {
	at, found := len(b.ids), false
	if at > 0 && b.ids[at-1] >= id {
		at, found = slices.BinarySearch(b.ids, id)
	}
	switch {
	case found || id <= b.floor:
		return false
	case len(b.ids) < Cap:
		b.ids = slices.Insert(b.ids, at, id)
	case at == 0:
		b.floor = id
	default:
		b.floor = b.ids[0]
		copy(b.ids, b.ids[1:at])
		b.ids[at-1] = id
	}
	return true
}

// Read implements Store.
func (m *Memory) Read(_ context.Context, name Name, version uint64, before timeline.ID, limit int) (Window, bool, error) {
	now := time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	b := m.find(name, now)
	if b == nil || b.ticket != 0 || b.version != version {
		return Window{}, false, nil
	}
	b.readAt = now
	m.boxes.Get(name) // which makes it the last to be dropped
	end, _ := slices.BinarySearch(b.ids, before)
	ids := slices.Clone(b.ids[max(end-limit, 0):end])
	slices.Reverse(ids)
	return Window{ids, b.floor}, true, nil
}

// Begin implements Store.
func (m *Memory) Begin(_ context.Context, name Name) (uint64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.boxes.Remove(name)
	m.tickets++
	b := &box{readAt: time.Now(), ticket: m.tickets}
	m.boxes.Add(name, b)
	m.resize(b)
	return m.tickets, nil
}

// Complete implements Store.
func (m *Memory) Complete(_ context.Context, name Name, ticket, version uint64, built Window) error {
	ids := slices.Clone(built.IDs)
	slices.Reverse(ids)
	m.mu.Lock()
	defer m.mu.Unlock()
	b, _ := m.boxes.Peek(name)
	if b == nil || b.ticket != ticket {
		return nil
	}
	pushed := b.ids
	b.ticket, b.version, b.floor = 0, version, max(b.floor, built.Floor)
	b.ids = slices.DeleteFunc(ids, func(id timeline.ID) bool { return id <= b.floor })
	for _, id := range pushed {
		b.add(id)
	}
	m.resize(b)
	return nil
}

// Push implements Store.
func (m *Memory) Push(_ context.Context, feed string, users []string, id timeline.ID, resting Treatment) (outcome Outcome, _ error) {
	now := time.Now()
	for chunk := range slices.Chunk(users, pushChunk) {
		m.mu.Lock()
		for _, user := range chunk {
			switch b := m.find(Name{feed, user}, now); {
			case b == nil:
			case resting != Feed && now.Sub(b.readAt) > RestAfter:
				outcome.Resting++
				if resting == Drop {
					m.boxes.Remove(Name{feed, user})
				}
			case b.add(id):
				outcome.Fed++
				m.resize(b)
			}
		}
		m.mu.Unlock()
	}
	return outcome, nil
}

// Remove implements Store.
func (m *Memory) Remove(_ context.Context, name Name, ids []timeline.ID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b, _ := m.boxes.Peek(name); b != nil {
		for _, id := range ids {
			if at, found := slices.BinarySearch(b.ids, id); found {
				b.ids = slices.Delete(b.ids, at, at+1)
			}
		}
	}
	return nil
}
