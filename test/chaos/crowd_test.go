//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

const (
	groupSize    = 4
	favouriteFor = 30 // messages
)

// crowd is the users, and all that they have been told.
type crowd struct {
	t     *testing.T
	d     *deployment
	users []*user
	convs []*conv
	// large has every user, and absent ones who never connect. The first few of those visit, on two devices each.
	large    *conv
	absent   []string
	visitors []*user
	pausesAt atomic.Pointer[time.Time] // when the load is to pause, or nil
	// These are nil until the stored format has them.
	channel *channel
	thread  *conv
	// notices is how many each user should have at the end.
	notices int

	quiet       atomic.Bool // no new requests are made
	acked       atomic.Int64
	longestWait atomic.Int64
	unavailable atomic.Int64
	complaints  atomic.Int64
}

// conv is one conversation, as its members were told of it.
type conv struct {
	name    string
	members []*user

	mu        sync.Mutex
	newest    int64               // the highest seq acknowledged
	favourite *message            // what members react to, for a while
	sent      map[string]*message // by client_id
	marks     map[string]int64    // by user: the highest acknowledged read mark or own message
}

// message is an acknowledged send.
type message struct {
	conv           *conv
	clientID, from string
	id             string
	seq            int64

	// Under conv.mu.
	edited    bool
	parts     int // of a stream
	reactions []reaction
}

type reaction struct{ user, emoji string }

func (m *message) text(edited bool) string {
	if edited {
		return "改 " + m.clientID
	}
	return "说 " + m.clientID
}

// finalText is what all that was acknowledged has made of the text.
func (m *message) finalText() string {
	text := m.text(m.edited)
	for part := range m.parts {
		text += partText(part + 1)
	}
	return text
}

// gather connects the users, who keep busy until stopAndCheck. Each shares a direct conversation with
// either neighbour, a group with a few others and a large one with all. They also
// have a channel, a thread and streams.
func gather(t *testing.T, d *deployment) *crowd {
	c := &crowd{t: t, d: d}
	for i := range d.users {
		c.users = append(c.users, &user{crowd: c, name: fmt.Sprint("user-", i), random: rand.New(rand.NewPCG(*seed, uint64(i)+1))})
	}
	admin := d.nodes[0].admin
	forEach(t, c.users, func(_ int, u *user) error {
		token, err := admin.IssueToken(t.Context(), u.name, 24*time.Hour)
		u.token = token.Token
		return err
	})
	for i, u := range c.users {
		neighbour := c.users[(i+1)%len(c.users)]
		c.open(newConv(client.DirectConv(u.name, neighbour.name), u, neighbour))
	}
	for members := range slices.Chunk(c.users, groupSize) {
		draft := client.GroupDraft{Name: "group"}
		for _, u := range members[1:] {
			draft.Members = append(draft.Members, u.name)
		}
		group, err := admin.ActAs(members[0].name).CreateGroup(t.Context(), draft)
		testenv.Must(t, err)
		c.open(newConv(group.Conv, members...))
	}
	c.addLargeGroup()
	c.addChannelAndThread()
	ctx, leave := context.WithCancel(context.Background())
	var all sync.WaitGroup
	t.Cleanup(func() { leave(); all.Wait() })
	for _, u := range c.users {
		all.Go(func() { u.run(ctx) })
	}
	for _, v := range c.visitors {
		all.Go(func() { v.visit(ctx) })
	}
	return c
}

func newConv(name string, members ...*user) *conv {
	return &conv{name: name, members: members, sent: map[string]*message{}, marks: map[string]int64{}}
}

// open adds a conversation to its members' load.
func (c *crowd) open(added *conv) {
	c.convs = append(c.convs, added)
	for _, u := range added.members {
		u.mu.Lock()
		u.convs = append(u.convs, added)
		u.mu.Unlock()
	}
}

func (c *conv) acknowledge(m *message, stored client.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m.id, m.seq = stored.ID, stored.Seq
	c.sent[m.clientID], c.newest, c.marks[m.from] = m, max(c.newest, m.seq), max(c.marks[m.from], m.seq)
	if c.favourite == nil || m.seq >= c.favourite.seq+favouriteFor {
		c.favourite = m
	}
}

func (c *conv) favouriteMessage() *message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.favourite
}

func forEach[T any](t testing.TB, items []T, do func(int, T) error) {
	t.Helper()
	var all errgroup.Group
	all.SetLimit(16)
	for i, item := range items {
		all.Go(func() error { return do(i, item) })
	}
	testenv.Must(t, all.Wait())
}

// complain fails the test. One broken promise tends to bring thousands, so only the first are shown.
func (c *crowd) complain(format string, args ...any) {
	if c.complaints.Add(1) <= 20 {
		c.t.Errorf("broken promise: "+format, args...)
	}
}

func (c *crowd) awaitAcks(n int) {
	target := c.acked.Load() + int64(n)
	eventually(c.t, "messages to be acknowledged", func() bool { return c.acked.Load() >= target })
}

// awaitProgress waits for a second's worth of load, and for every request made so far to be answered.
func (c *crowd) awaitProgress() {
	began := time.Now()
	c.awaitAcks(c.d.rate)
	eventually(c.t, "every request to be answered", func() bool {
		return !slices.ContainsFunc(c.users, func(u *user) bool { return u.waitingSince(began) })
	})
}

// awaitDelivery waits for progress, and then for every socket to have all that was acknowledged by then.
// On a machine that cannot carry the load, the large group would fall ever further behind, so the load then pauses.
func (c *crowd) awaitDelivery() {
	c.awaitProgress()
	c.pausesAt.Store(new(time.Now().Add(10 * time.Second)))
	defer c.pausesAt.Store(nil)
	newest := map[*conv]int64{}
	for _, conv := range c.convs {
		if !conv.isChannel() {
			newest[conv] = conv.newestSeq()
		}
	}
	for conv, seq := range newest {
		for _, u := range conv.members {
			eventually(c.t, fmt.Sprint(u.name, " to receive ", conv.name, " ", seq), func() bool { return u.hasReceived(conv.name, seq) })
		}
	}
}

func (c *crowd) isPaused() bool {
	at := c.pausesAt.Load()
	return c.quiet.Load() || at != nil && time.Now().After(*at)
}

func (c *conv) newestSeq() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest
}

func (c *crowd) noteWait(wait time.Duration) {
	for longest := c.longestWait.Load(); int64(wait) > longest && !c.longestWait.CompareAndSwap(longest, int64(wait)); {
		longest = c.longestWait.Load()
	}
}

// takeLongestWait returns the longest that a request has waited since the last call.
func (c *crowd) takeLongestWait() time.Duration {
	return time.Duration(c.longestWait.Swap(0)).Round(10 * time.Millisecond)
}
