// Package recent keeps what was used lately, so that memory follows the users who are active and not
// all who ever were.
package recent

import (
	"sync"
	"time"
)

// Life is how long a cache keeps what nobody uses, which is past the pauses of a conversation.
const Life = 2 * time.Minute

// maxYoung bounds the entries of one generation of a map from New, whatever its age.
const maxYoung = 1 << 16

// Map is a cache in two generations. Using an entry moves it to the young one. Rather than add to one that
// is full or has had its life, the map forgets the old one and starts another. It is safe for concurrent use.
type Map[V any] struct {
	life time.Duration
	room int // of one generation
	size func(V) int

	mu         sync.RWMutex
	young, old map[string]V
	born       time.Time // of young
	youngSize  int
}

// New returns a map that keeps an unused entry for at least life, while it has room.
func New[V any](life time.Duration) *Map[V] { return Sized(life, 2*maxYoung, func(V) int { return 1 }) }

// Sized is New for entries of unlike sizes, which may add up to about total.
func Sized[V any](life time.Duration, total int, size func(V) int) *Map[V] {
	return &Map[V]{life: life, room: total / 2, size: size}
}

// Get returns an entry, and whether there is one.
func (m *Map[V]) Get(key string) (V, bool) {
	m.mu.RLock()
	value, isYoung := m.young[key]
	isOld := false
	if !isYoung {
		value, isOld = m.old[key]
	}
	m.mu.RUnlock()
	if isOld {
		value = m.Add(key, value)
	}
	return value, isYoung || isOld
}

// Has is Get for a map that is a set.
func (m *Map[V]) Has(key string) bool {
	_, found := m.Get(key)
	return found
}

// Add stores an entry unless Get or Add has just kept one, and returns the entry that stands.
func (m *Map[V]) Add(key string, value V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if first, raced := m.young[key]; raced {
		return first
	}
	if now := time.Now(); m.youngSize >= m.room || now.Sub(m.born) >= m.life {
		m.young, m.old, m.born, m.youngSize = map[string]V{}, m.young, now, 0
	}
	m.young[key], m.youngSize = value, m.youngSize+m.size(value)
	return value
}

// Remove forgets an entry.
func (m *Map[V]) Remove(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.young, key)
	delete(m.old, key)
}
