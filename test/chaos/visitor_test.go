//go:build unix

package chaos_test

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline/clock"
)

// A visitor is one device of a member of the large group who comes and goes, and only listens.

const visitingMembers, devicesEach = 3, 2

func (c *crowd) addVisitors() {
	for _, name := range c.absent[:min(len(c.absent), visitingMembers)] {
		token, err := c.d.nodes[0].admin.IssueToken(c.t.Context(), name, 24*time.Hour)
		testenv.Must(c.t, err)
		for range devicesEach {
			random := rand.New(rand.NewPCG(*seed, uint64(1000+len(c.visitors))))
			c.visitors = append(c.visitors, &user{crowd: c, name: name, token: token.Token, random: random})
		}
	}
}

// visit connects for up to a second, and then stays away for up to six.
func (u *user) visit(ctx context.Context) {
	for clock.Sleep(ctx, time.Duration(u.random.IntN(6000))*time.Millisecond) {
		nodes := u.crowd.d.everyNode()
		stay, leave := context.WithTimeout(ctx, time.Duration(u.random.IntN(1000))*time.Millisecond)
		if u.crowd.quiet.Load() {
			stay = ctx
		}
		if n := nodes[u.random.IntN(len(nodes))]; n.listed.Load() {
			u.connect(stay, n)
		}
		leave()
	}
}

// checkVisitors expects each device to have put together, over all of its visits, its user's whole timeline.
func (c *crowd) checkVisitors(history []client.Message) {
	for i, v := range c.visitors {
		eventually(c.t, v.name+"'s device to come back", func() bool {
			return v.hasReceived(c.large.name, int64(len(history))) && lastUpdates(v.events()).cover(history)
		})
		timeline, err := c.readSync(i, v.name)
		testenv.Must(c.t, err)
		eventually(c.t, v.name+"'s device to catch up", func() bool { return len(v.events()) >= len(timeline) })
		c.checkSocket(v, timeline, 0)
		c.checkDeliveries(v.name, v.events(), c.large, history)
	}
}
