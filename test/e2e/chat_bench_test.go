package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
)

// chatOnDisk starts an embedded server with real syncs, and users u0, u1…
func chatOnDisk(b *testing.B, users int) (s *Server, ids []string) {
	s = Start(b, func(c *Config) { c.Data, c.Test.FS = b.TempDir(), nil })
	var rows strings.Builder
	for i := range users {
		ids = append(ids, fmt.Sprint("u", i))
		fmt.Fprintf(&rows, `{"user":"u%d"}`+"\n", i)
	}
	s.Admin().Post("/v1/admin/import", rows.String())
	return s, ids
}

// compareMedians times two things in turn, so that noise falls on both, and reports the second's ratio to
// the first. between runs, untimed, after each.
func compareMedians(b *testing.B, names [2]string, timed [2]func(), between func()) {
	var took [2][]time.Duration
	for b.Loop() {
		for i, run := range timed {
			began := time.Now()
			run()
			took[i] = append(took[i], time.Since(began))
			between()
		}
	}
	var medians [2]float64
	for i, name := range names {
		slices.Sort(took[i])
		medians[i] = took[i][len(took[i])/2].Seconds() * 1000
		b.ReportMetric(medians[i], name+"-ms")
	}
	b.ReportMetric(medians[1]/medians[0], "ratio")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkGroupAck times the ack of a message to 2,000 members beside that of a direct one, each sent
// once the fan-out before it is done.
func BenchmarkGroupAck(b *testing.B) {
	s, ids := chatOnDisk(b, 2000)
	sender := s.User("u0")
	group, _ := newGroup(sender, ids...)
	socket := sender.Connect("now")
	send := func(conv string) func() {
		return func() { socket.Do("message.send", M{"conv": conv, "text": "hello"}) }
	}
	compareMedians(b, [2]string{"direct", "group"}, [2]func(){send("conv:u0:u1"), send(group)}, s.Settle)
}

// BenchmarkConversationList times the first page of a user with 2,000 conversations beside that of one with 50.
func BenchmarkConversationList(b *testing.B) {
	s, ids := chatOnDisk(b, 2000)
	firstPage := func(name string, conversations int) func() {
		user := s.User(name)
		socket := user.Connect("now")
		for peers := range slices.Chunk(ids[:conversations], 50) {
			var last int
			for _, peer := range peers {
				last = socket.Send("message.send", M{"to": peer, "text": "hello"})
			}
			socket.Reply(last)
		}
		return func() { user.Raw("GET", "/v1/conversations", nil) }
	}
	compareMedians(b, [2]string{"of50", "of2000"}, [2]func(){firstPage("few", 50), firstPage("many", 2000)}, func() {})
}

// BenchmarkGroupCost times 200 messages and their fan-out in a group of 2,000, beside the same in a group of 3.
// Only the sender is connected.
func BenchmarkGroupCost(b *testing.B) {
	s, ids := chatOnDisk(b, 2000)
	socket := s.User("u0").Connect("now")
	burstTo := func(members []string) func() {
		group, _ := newGroup(s.User("u0"), members...)
		socket.Event()
		return func() {
			for range 200 {
				socket.Send("message.send", M{"conv": group, "text": "hello"})
			}
			socket.Events(200)
			s.Settle()
		}
	}
	compareMedians(b, [2]string{"of3", "of2000"}, [2]func(){burstTo(ids[:3]), burstTo(ids)}, func() {})
}

// BenchmarkReturn times the first pages of a user who has missed 10,000 messages in 50 groups. Each run is another user.
func BenchmarkReturn(b *testing.B) {
	s, ids := chatOnDisk(b, 100)
	socket := s.User("u0").Connect("now")
	for range 50 {
		group, _ := newGroup(s.User("u0"), ids...)
		var last int
		for range 200 {
			last = socket.Send("message.send", M{"conv": group, "text": "hello"})
		}
		socket.Reply(last)
	}
	s.Settle()
	for next := 1; b.Loop(); next++ {
		if next == len(ids) {
			b.Fatal("every user has returned: pass -benchtime 50x")
		}
		user := s.User(ids[next])
		user.Raw("GET", "/v1/sync", nil)
		user.Raw("GET", "/v1/conversations", nil)
	}
}
