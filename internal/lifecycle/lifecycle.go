// Package lifecycle starts a server's parts in order, and stops them in the reverse order.
package lifecycle

import (
	"errors"
	"slices"
)

// Steps are what a server must start and stop. One goroutine uses them at a time.
type Steps struct {
	starts   []func() (stop func())
	cleanups []func() error
}

// OnStart adds background work, which runs from Start until Close.
func (s *Steps) OnStart(start func() (stop func())) { s.starts = append(s.starts, start) }

// OnClose adds a cleanup, which runs whether or not Start was called.
func (s *Steps) OnClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

// OnStop is OnClose for a cleanup that cannot fail.
func (s *Steps) OnStop(stop func()) { s.OnClose(func() error { stop(); return nil }) }

// Start begins the background work. An offline tool never calls it.
func (s *Steps) Start() {
	for _, start := range s.starts {
		s.OnStop(start())
	}
}

// Close runs every cleanup, the last one first.
func (s *Steps) Close() (err error) {
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}
