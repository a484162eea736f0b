package e2e

import (
	"math"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// A cursor's checksum holds no secret, so a client can write any position into one.
func TestNoCursorShowsANewcomerAnEarlierMessage(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice, bob := s.User("alice"), s.User("bob")
	conv, path := newGroup(alice)
	say(alice, conv, "before bob")
	alice.Do("PUT", path+"/members/bob", nil)
	firstSeq := bob.Get(path).At("first_seq").Int()

	list, edges, shown := timeline.CursorList("messages\x00"+conv+"\x00bob"), []uint64{0, 1, 3, math.MaxInt64, math.MaxUint64}, 0
	for _, forward := range []bool{false, true} {
		for _, after := range edges {
			for _, before := range edges {
				cursor := list.Cursor(codec.New(32).Bool(forward).Uint(after).Uint(before))
				for _, m := range bob.Get(path + "/messages?limit=1&cursor=" + cursor).At("items").List() {
					if shown++; m.At("seq").Int() < firstSeq {
						t.Fatalf("the window (%d, %d) showed %s", after, before, m)
					}
				}
			}
		}
	}
	if shown == 0 {
		t.Fatal("no cursor was understood")
	}
}
