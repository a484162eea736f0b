package bus

import "sync"

// gathering holds back the goroutines that a commit's hints and replies start. Each then finds all that the
// commit has for its connection, and needs one system call.
type gathering struct {
	mu        sync.Mutex
	gatherers int
	waiting   []func()
}

// Gather runs tell, and until it returns holds back what anyone gives to Go. tell must not block.
func (h *Hub) Gather(tell func()) {
	g := &h.gathering
	g.mu.Lock()
	g.gatherers++
	g.mu.Unlock()

	tell()

	g.mu.Lock()
	waiting := g.waiting // all of them, or writers that overlap could hold some for ever
	g.gatherers, g.waiting = g.gatherers-1, nil
	g.mu.Unlock()
	for _, f := range waiting {
		go f()
	}
}

// Go runs a function in a goroutine, at once or at the end of the next Gather to end.
func (h *Hub) Go(f func()) {
	g := &h.gathering
	g.mu.Lock()
	held := g.gatherers > 0
	if held {
		g.waiting = append(g.waiting, f)
	}
	g.mu.Unlock()
	if !held {
		go f()
	}
}
