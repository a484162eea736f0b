package search_test

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var benchMessages = flag.Int("search.messages", 1_000_000, "how many messages BenchmarkMillion stores")

// The reader talks with each of benchPeers users, and each of those as much with somebody else.
const benchPeers = 1000

// corpus returns the distinct lines of dialogue in the .yml files of chatterbot-corpus.
func corpus(b *testing.B, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "chatterbot_corpus", "data", "*", "*.yml"))
	testenv.Must(b, err)
	lines := map[string]bool{}
	for _, file := range files {
		content, err := os.ReadFile(file)
		testenv.Must(b, err)
		for line := range strings.Lines(string(content)) {
			if text, isItem := strings.CutPrefix(strings.TrimSpace(line), "- "); isItem {
				lines[strings.ToValidUTF8(strings.TrimPrefix(text, "- "), "")] = true
			}
		}
	}
	if len(lines) == 0 {
		b.Fatalf("%s holds no chatterbot_corpus", dir)
	}
	return slices.Sorted(maps.Keys(lines))
}

// load sends the messages. Every tenth ends with a number of its own, since the corpus has few rare words.
func load(b *testing.B, s *Server, lines []string) {
	s.User("reader")
	s.User("other")
	var senders errgroup.Group
	for peer := range benchPeers {
		from, random := s.User(fmt.Sprint("peer", peer)).ID, rand.New(rand.NewPCG(1, uint64(peer)))
		senders.Go(func() (err error) {
			for n := peer; n < *benchMessages && err == nil; n += benchPeers {
				text := lines[random.IntN(len(lines))]
				if n%10 == 0 {
					text += fmt.Sprint(" ", 1_000_000+n)
				}
				err = s.Call(b.Context(), from, "message.send", M{"to": []string{"reader", "other"}[random.IntN(2)], "text": text}, nil)
			}
			return err
		})
	}
	testenv.Must(b, senders.Wait())
}

// timed calls f n times with a pause between, and returns the median and the 99th percentile in milliseconds.
func timed(n int, pause time.Duration, f func(i int)) (p50, p99 float64) {
	took := make([]float64, n)
	for i := range took {
		began := time.Now()
		f(i)
		took[i] = time.Since(began).Seconds() * 1000
		time.Sleep(pause)
	}
	slices.Sort(took)
	return took[n/2], took[n*99/100]
}

// cpuMillis returns the processor time that this process takes during f, which a busy machine hardly changes.
func cpuMillis(b *testing.B, f func()) float64 {
	used := func() int64 {
		var usage syscall.Rusage
		testenv.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	before := used()
	f()
	return float64(used()-before) / 1e6
}

func bytesIn(b *testing.B, dir string) (size int64) {
	testenv.Must(b, filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil { // a merge may just have removed it
			size += file.Size()
		}
		return nil
	}))
	return size
}

// BenchmarkMillion makes the figures in docs/search.md. Its data stays in IMSERVER_BENCH_DIR for the next run.
func BenchmarkMillion(b *testing.B) {
	dir := os.Getenv("IMSERVER_BENCH_DIR")
	if dir == "" {
		b.Skip("IMSERVER_BENCH_DIR is not set")
	}
	data := filepath.Join(dir, "data")
	_, err := os.Stat(data)
	s := servertest.Start(b, func(c *servertest.Config) { c.Data, c.Test.FS = data, nil })
	if err != nil {
		load(b, s, corpus(b, dir))
	}
	startBuild := func() {
		s.Stop()
		testenv.Must(b, os.RemoveAll(filepath.Join(data, "search")))
		s.Restart(engine("embedded"))
	}
	awaitBuild := func() {
		for status(s).At("state").Str() != "ready" {
			time.Sleep(100 * time.Millisecond)
		}
	}

	b.Run("build", func(b *testing.B) {
		cpu := cpuMillis(b, func() {
			for b.Loop() {
				startBuild()
				awaitBuild()
			}
		})
		b.ReportMetric(1000*cpu/float64(b.N**benchMessages), "cpu-µs/msg")
		b.ReportMetric(float64(b.N**benchMessages)/b.Elapsed().Seconds(), "msgs/s")
		b.ReportMetric(float64(bytesIn(b, filepath.Join(data, "search")))/1e6, "index-MB")
	})
	b.Run("find", func(b *testing.B) {
		s.Restart(engine("embedded"))
		awaitBuild()
		benchFind(b, s.User("reader"))
	})
	b.Run("chat", func(b *testing.B) {
		ann := s.User("other")
		measure := func(name string) {
			p50, _ := timed(1500, 4*time.Millisecond, func(int) { send(ann, "peer0", "How are you today?") })
			b.ReportMetric(p50, name+"-p50-ms")
		}
		s.Restart(engine(""))
		measure("off")
		startBuild()
		began := time.Now()
		measure("building")
		b.ReportMetric(float64(status(s).At("indexed").Int())/time.Since(began).Seconds(), "msgs/s")
		awaitBuild()
		measure("on")
	})
}

func benchFind(b *testing.B, reader *Client) {
	for _, kind := range [][]string{
		{"rare", "1500000", "shakespeare", "baseball", "1000420", "volcano"},
		{"common", "the", "you", "is", "a", "的", "what is"},
		{"prefix", "a*", "th*", "comp*", "1*"},
		{"phrase", `"what is the"`, `"are you"`, `"is it"`, "人工智能"},
	} {
		b.Run(kind[0], func(b *testing.B) {
			queries, results := kind[1:], 0
			var cpu []float64
			p50, p99 := timed(300, 0, func(i int) {
				cpu = append(cpu, cpuMillis(b, func() { results += len(reader.Get(path(queries[i%len(queries)])).At("items").List()) }))
			})
			slices.Sort(cpu)
			b.ReportMetric(cpu[len(cpu)*99/100], "p99-cpu-ms")
			b.ReportMetric(p50, "p50-ms")
			b.ReportMetric(p99, "p99-ms")
			b.ReportMetric(float64(results)/300, "results")
		})
	}
}
