package anonymous

import (
	"net"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

// endless is a port that always has another connection, each of which always has more bytes.
type endless struct {
	net.Conn
	port
}

type port struct{ net.Listener }

func (endless) Accept() (net.Conn, error)  { return endless{}, nil }
func (endless) Read(p []byte) (int, error) { return len(p), nil }
func (endless) Close() error               { return nil }

func read(c *Conn, bytes int) { _, _ = c.Read(make([]byte, bytes)) }

func TestInAFloodEachConnectionHasItsAllowanceAndTheOldestGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(zap.NewNop())
		flooded := b.Listen(endless{})
		accepted := map[*Conn]time.Time{}
		for range 2000 {
			c, _ := flooded.Accept()
			accepted[c.(*Conn)] = time.Now()
		}
		for c := range accepted {
			if c.Evicted() {
				_ = c.Close()
			}
		}
		newcomer := b.Add(endless{})
		read(newcomer, 2<<10)
		if newcomer.Evicted() || b.total > maxBytes || b.leaving == 0 {
			t.Errorf("%d were evicted, and the rest hold %d bytes; the newcomer is evicted: %t", b.leaving, b.total, newcomer.Evicted())
		}
		for c, at := range accepted {
			if used := openBytes * time.Since(at).Seconds(); c.Evicted() && used < allowance {
				t.Fatalf("one was evicted after %.0f byte-seconds", used)
			}
		}
	})
}

func TestALargeRequestWaitsUntilTheEvictedHaveLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(zap.NewNop())
		hog := b.Add(endless{})
		read(hog, maxBytes/bytesPerByte)
		if !hog.Evicted() {
			t.Fatal("it has more than the budget")
		}
		read(b.Add(endless{}), 20<<10) // a token does not wait
		done := make(chan struct{}, 1)
		go func() { read(b.Add(endless{}), maxBacklog+1); done <- struct{}{} }()
		if synctest.Wait(); len(done) > 0 {
			t.Error("it did not wait")
		}
		_ = hog.Close()
		<-done
	})
}
