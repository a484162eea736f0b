// Command load drives a chat server on loopback with pairs of WebSocket users.
// A message counts once its sender has the ack and the partner has the text.
// With -channel, one user writes to all, and a message counts once all have it.
// It prints one JSON line per phase.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A run holds the settings, and the counters that all its clients share.
type run struct {
	url             string
	pid, dbPID      int
	rate            int
	warmup, measure time.Duration
	epoch           time.Time
	clients         []*client
	channel         bool
	audience        audience

	sent, done, failed, dups, dropped atomic.Int64

	closedLoop atomic.Bool // a finished message triggers the next one

	mu         sync.Mutex
	latencies  []time.Duration
	sampleFrom time.Duration // texts stamped from here on are sampled
}

type result map[string]any

func main() {
	r := &run{epoch: time.Now(), sampleFrom: math.MaxInt64}
	target := flag.String("target", "floor", "floor, imserver, centrifugo or nats")
	conns := flag.Int("conns", 1000, "connections (even)")
	phases := flag.String("phases", "open,1,8", `"idle" (first), "open", or a number in flight per connection`)
	users := flag.Int("users", 0, "for imserver: write to this many users who are away, and not in pairs")
	limit := flag.Duration("limit", 10*time.Minute, "give up after this long")
	flag.StringVar(&r.url, "url", "ws://127.0.0.1:9100/", "WebSocket URL (loopback only)")
	flag.BoolVar(&r.channel, "channel", false, "put everyone in one channel, for imserver or centrifugo; phases are numbers in flight")
	flag.IntVar(&r.pid, "pid", 0, "the server's process ID")
	flag.IntVar(&r.dbPID, "dbpid", 0, "a database's process ID, whose CPU time is added")
	flag.IntVar(&r.rate, "rate", 2000, "messages a second in the open phase")
	flag.DurationVar(&r.warmup, "warmup", 2*time.Second, "unmeasured lead-in of each phase")
	flag.DurationVar(&r.measure, "measure", 10*time.Second, "measured part of each phase")
	flag.Parse()
	time.AfterFunc(*limit, func() { log.Fatal("time limit reached") })
	u, err := url.Parse(r.url)
	if err != nil || !net.ParseIP(u.Hostname()).IsLoopback() {
		log.Fatal("-url must name a loopback address")
	}
	ad, ok := map[string]adapter{"floor": floor{}, "imserver": imserver{}, "centrifugo": centrifugo{}, "nats": nats{}}[*target]
	if !ok || *conns < 2 || *conns%2 != 0 || r.rate < 1 {
		log.Fatal("unknown -target, odd -conns, or no -rate")
	}

	r.awaitServer("http://" + u.Host + "/readyz")
	if r.channel {
		ad = channelAdapter(*target, "http://"+u.Host, *conns)
	}
	if *users > 0 && *target == "imserver" {
		if ad, err = newIMServerCrowd("http://"+u.Host, *conns, *users); err != nil {
			log.Fatal(err)
		}
	}
	emptyKiB := rssKiB(r.pid)
	r.connectAll(ad, *conns)
	for phase := range strings.SplitSeq(*phases, ",") {
		res := r.phase(phase, emptyKiB)
		res["target"], res["phase"], res["rss_mib"] = *target, phase, rssKiB(r.pid)/1024
		r.addFaults(res)
		if err := json.NewEncoder(os.Stdout).Encode(res); err != nil {
			log.Fatal(err)
		}
	}
}

func channelAdapter(target, server string, users int) adapter {
	if target == "centrifugo" {
		return centrifugoChannel{}
	}
	if target != "imserver" {
		log.Fatal("-channel is for imserver and centrifugo")
	}
	ad, err := newIMServerChannel(server, users)
	if err != nil {
		log.Fatal(err)
	}
	return ad
}

func (r *run) phase(name string, emptyKiB int) result {
	switch {
	case name == "idle":
		time.Sleep(5 * time.Second)
		return result{"rss0_mib": emptyKiB / 1024, "kib_per_conn": round(float64(rssKiB(r.pid)-emptyKiB) / float64(len(r.clients)))}
	case name == "open" && !r.channel:
		return r.open()
	}
	n, err := strconv.Atoi(name)
	if err != nil || n < 1 || n > ring {
		log.Fatalf("bad phase %q", name)
	}
	return r.closed(n)
}

func (r *run) addFaults(res result) {
	var total int64
	for kind, n := range map[string]int64{
		"unfinished": r.sent.Load() - r.done.Load(), "failed": r.failed.Load(), "dups": r.dups.Load(), "dropped_conns": r.dropped.Load(),
		"missed": r.audience.missed.Load(),
	} {
		res[kind] = n
		total += max(n, -n)
	}
	res["faults"] = total
}

func (r *run) closed(inFlight int) result {
	r.closedLoop.Store(true)
	senders := r.clients
	if r.channel {
		senders = senders[:1]
	}
	for range inFlight {
		for _, c := range senders {
			c.enqueue()
		}
	}
	time.Sleep(r.warmup)
	res := r.window()
	r.closedLoop.Store(false)
	r.drain()
	return res
}

// open sends on a fixed schedule whatever the server does. Texts are stamped
// before they are queued, so a blocked socket shows up as latency.
func (r *run) open() result {
	start := r.now()
	r.mu.Lock()
	r.latencies, r.sampleFrom = nil, start+r.warmup
	r.mu.Unlock()
	var pacer sync.WaitGroup
	pacer.Go(func() {
		gap := time.Second / time.Duration(r.rate)
		for i := range int((r.warmup + r.measure) / gap) {
			time.Sleep(start + time.Duration(i)*gap - r.now())
			// A prime stride keeps partners from sending at the same moment.
			r.clients[i*7919%len(r.clients)].enqueue()
		}
	})
	time.Sleep(r.warmup)
	res := r.window()
	pacer.Wait()
	r.drain()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.sampleFrom = math.MaxInt64
	slices.Sort(r.latencies)
	if n := len(r.latencies); n > 0 {
		ms := func(i int) float64 { return round(r.latencies[i].Seconds() * 1e3) }
		res["samples"], res["p50_ms"], res["p99_ms"], res["max_ms"] = n, ms(n/2), ms(n*99/100), ms(n-1)
	}
	return res
}

func (r *run) sample(stamp time.Duration) {
	took := r.now() - stamp
	r.mu.Lock()
	defer r.mu.Unlock()
	if stamp >= r.sampleFrom {
		r.latencies = append(r.latencies, took)
	}
}

// window reports throughput and CPU over the measured interval.
func (r *run) window() result {
	counted, rate := &r.done, "msgs_per_s"
	if r.channel {
		counted, rate = &r.audience.delivered, "deliveries_per_s"
	}
	t, n, srv, db, gen := r.now(), counted.Load(), cpuTime(r.pid), cpuTime(r.dbPID), cpuTime(os.Getpid())
	time.Sleep(r.measure)
	t, n, srv, db, gen = r.now()-t, counted.Load()-n, cpuTime(r.pid)-srv, cpuTime(r.dbPID)-db, cpuTime(os.Getpid())-gen
	per := func(d time.Duration) float64 { return round(d.Seconds() * 1e6 / float64(max(n, 1))) }
	return result{
		rate:        int(float64(n) / t.Seconds()),
		"server_us": per(srv + db), "db_us": per(db), "gen_us": per(gen),
		"server_cores": round(float64(srv+db) / float64(t)), "gen_cores": round(float64(gen) / float64(t)),
	}
}

// drain waits for messages still in flight.
func (r *run) drain() {
	for end := r.now() + 15*time.Second; r.done.Load()+r.failed.Load() < r.sent.Load() && r.now() < end; {
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *run) now() time.Duration { return time.Since(r.epoch) }

func round(f float64) float64 { return math.Round(f*100) / 100 }
