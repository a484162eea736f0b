package crowding

import (
	"bytes"
	"image"
	"image/png"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// residentBytes is what the Go runtime holds of the system's memory, garbage included.
func residentBytes() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// measure repeats a bystander's request while load runs. It reports the longest wait, and the most that the
// process grew, of which a little is the clients'.
func measure(b *testing.B, load, bystander func()) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	bystander()
	debug.FreeOSMemory()
	before, done := residentBytes(), make(chan struct{})
	var peak int64
	var longest time.Duration
	var watching sync.WaitGroup
	every := func(interval time.Duration, look func()) {
		for ticks := time.Tick(interval); ; {
			look()
			select {
			case <-ticks:
			case <-done:
				return
			}
		}
	}
	watching.Go(func() { every(5*time.Millisecond, func() { peak = max(peak, residentBytes()) }) })
	watching.Go(func() {
		every(100*time.Millisecond, func() {
			began := time.Now()
			bystander()
			longest = max(longest, time.Since(began))
		})
	})
	for b.Loop() {
		load()
	}
	close(done)
	watching.Wait()
	b.ReportMetric(float64(peak-before)/(1<<20), "MiB-grown")
	b.ReportMetric(longest.Seconds()*1000, "ms-longest-wait")
}

// The bystander opens a WebSocket and an HTTP connection, each with a token of 16 KiB.
func BenchmarkAnonymous(b *testing.B) {
	for _, c := range []struct {
		name  string
		count int
		sent  []byte
	}{
		{"headers", 500, unfinishedHeaders(179_000)},
		{"frames", 2000, unfinishedFrame()},
		{"silent", 4000, nil},
	} {
		b.Run(c.name, func(b *testing.B) {
			s, token := Start(b), longToken("ann")
			measure(b, func() {
				var strangers crowd
				for range c.count {
					strangers.add(b, s.URL, c.sent)
				}
				time.Sleep(2 * time.Second) // they go on holding what they can
			}, func() {
				_ = connect(b, s.URL, token).CloseNow()
				finish(b, get(b, dial(b, s.URL), "/v1/me", token))
			})
		})
	}
}

func blankPNG(b *testing.B, width, height int) []byte {
	var file bytes.Buffer
	testenv.Must(b, png.Encode(&file, image.NewNRGBA(image.Rect(0, 0, width, height))))
	return file.Bytes()
}

// One user uploads 60 PNGs of 25 million pixels at once, and the bystander one of 2 million.
func BenchmarkPictures(b *testing.B) {
	s, large, small := Start(b), blankPNG(b, 5000, 5000), blankPNG(b, 1600, 1200)
	ann, bob := s.User("ann"), s.User("bob")
	measure(b, func() {
		var uploading sync.WaitGroup
		for range 60 {
			uploading.Go(func() { stream(b, s.URL+"/v1/files", ann.Token, bytes.NewReader(large)) })
		}
		uploading.Wait()
	}, func() {
		if !bob.Post("/v1/files", small).At("thumbnail").Exists() {
			b.Error("the bystander got no thumbnail")
		}
	})
}
