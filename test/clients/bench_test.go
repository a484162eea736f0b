package clients

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const missedEvents = 10_000

// BenchmarkCatchUp times each client from its reconnection until it has handed over the messages that it missed.
func BenchmarkCatchUp(b *testing.B) {
	for _, language := range slices.Sorted(maps.Keys(languages)) {
		b.Run(language, func(b *testing.B) {
			server := servertest.Start(b)
			s := newStage(b, server, languages[language](b))
			s.start()
			var total time.Duration
			for b.Loop() {
				total += catchUp(s, server)
			}
			b.ReportMetric(float64(total.Nanoseconds())/float64(b.N), "ns/op")
		})
	}
}

func catchUp(s *stage, server *servertest.Server) time.Duration {
	s.setDown(true)
	peer, err := client.New(s.server, s.admin.Tokens(s.peer)).Connect(s.Context(), "now")
	testenv.Must(s, err)
	text := strings.Repeat("x", 128)
	var sends errgroup.Group
	sends.SetLimit(100)
	for range missedEvents {
		sends.Go(func() error {
			_, err := peer.Send(s.Context(), client.Draft{Conv: s.direct, Text: text})
			return err
		})
	}
	testenv.Must(s, sends.Wait())
	peer.Close()
	server.Settle()

	// The clock starts at the client's first frame, which leaves out its wait between attempts.
	connected := make(chan time.Time, 1)
	s.mu.Lock()
	s.judge = func(frame) verdict {
		s.judge = nil
		connected <- time.Now()
		return pass
	}
	s.mu.Unlock()
	s.setDown(false)
	s.expect("message", slices.Repeat([]string{text}, missedEvents)...)
	s.heardMu.Lock()
	defer s.heardMu.Unlock()
	return s.lastHeard.Sub(<-connected)
}
