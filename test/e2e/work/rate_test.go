package work

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// users creates u0, u1, u2…
func users(s *Server, n int) (ids []string) {
	for i := range n {
		ids = append(ids, s.User(fmt.Sprint("u", i)).ID)
	}
	return ids
}

// actingAs returns a client that is the user, and has no rate limit.
func actingAs(s *Server, user string) *Client {
	c := s.Admin()
	c.Header.Set("X-Act-As", user)
	return c
}

// spent returns how much of their burst of writes a user has used, by using the rest.
func spent(user *Client) int {
	socket, left := user.Connect("now"), 0
	for socket.Try("message.send", M{}).Code() != "rate_limited" {
		left++
	}
	return 200 - left
}

func TestAWriteIsChargedByItsWork(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]Option{"embedded": func(*Config) {}, "sharded": Sharded} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := Start(t, store, func(c *Config) { c.RateLimit, c.Test.RollCalls.Above = 0.0001, 500 }) // so all count as present
			ids := users(s, 500)
			create := func(kind string, size int) string {
				return actingAs(s, "u0").Post("/v1/"+kind, M{"members": ids[1:size]}).At("conv").Str()
			}
			small, large, channel := create("groups", 200), create("groups", 500), create("channels", 500)
			for i, c := range []struct {
				what string
				send M
				cost int
			}{
				{"the longest direct message", M{"to": "u0", "text": strings.Repeat("a", 32<<10)}, 1},
				{"a message to 200", M{"conv": small, "text": "a"}, 1},
				{"a message in a channel", M{"conv": channel, "text": "a"}, 1},
				{"a message to 500", M{"conv": large, "text": "a"}, 3},
			} {
				user := s.User(ids[1+i])
				user.Post("/v1/messages", c.send)
				user.Connect("now").Do("message.send", c.send)
				if got := spent(user); got != 2*c.cost {
					t.Errorf("%s over both transports cost %d, want %d", c.what, got, 2*c.cost)
				}
			}
		})
	}
}

func TestAReadIsChargedByItsWorkAndAnOrdinaryPageCostsLittle(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ids, ann := users(s, 300), actingAs(s, s.User("ann").ID)
	for _, id := range ids {
		ann.Post("/v1/messages", M{"to": id, "text": "a"})
	}
	for range 50 {
		ann.Post("/v1/messages", M{"to": "u0", "text": strings.Repeat("a", 32<<10)})
	}
	s.Settle()
	// Reads refill too fast to be counted through the limit, so this asks the meter that the limit goes by.
	work := func(route string) int {
		meter := &timeline.Meter{Context: t.Context()}
		testenv.Must(t, s.Call(meter, "ann", "GET "+route, nil, nil))
		return meter.Work()
	}
	for route, isOrdinary := range map[string]bool{
		"/v1/sync": true, "/v1/conversations": true, "/v1/conversations/conv:ann:u0/messages": true, "/v1/conversations?limit=300": false,
	} {
		if got := work(route); got < 50 || (got < 1000) != isOrdinary {
			t.Errorf("the work of %s is %d", route, got)
		}
	}
}
