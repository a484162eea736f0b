package operations

import (
	"math"
	"math/rand/v2"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// After a restore a cursor may point anywhere, and its checksum is no secret.
func TestNoPositionInACursorBreaksAList(t *testing.T) {
	t.Parallel()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	s := Start(t)
	addSample(t, s)
	post := as(s, alice).Get("/v1/feeds/home").At("items", 0, "id").Str()
	numbers := []uint64{0, 1, 2, 3, 9, 512, timeline.Slots, 1<<16 - 1, 1 << 32, math.MaxInt64, math.MaxInt64 + 1, math.MaxUint64 - 1, math.MaxUint64}
	for _, list := range []struct{ user, path, name string }{
		{alice, "/v1/sync", "sync\x00alice"},
		{alice, "/v1/conversations", "conversations\x00alice"},
		{alice, "/v1/conversations/" + direct + "/messages", "messages\x00" + direct + "\x00alice"},
		{alice, "/v1/conversations/" + direct + "/members", "members\x00" + direct + "\x00alice"},
		{alice, "/v1/users/alice/followers", "followers\x00alice\x00alice"},
		{alice, "/v1/friends", "friends\x00alice"},
		{alice, "/v1/feeds/home", "feed\x00home\x00alice"},
		{alice, "/v1/users/alice/posts", "posts\x00home\x00alice\x00alice"},
		{alice, "/v1/posts/" + post + "/comments", "comments\x00alice\x00" + post},
		{alice, "/v1/notices", "notices\x00alice"},
		{"", "/v1/admin/tags/beta/users", "tag\x00beta"},
		{"", "/v1/admin/notices", "broadcasts"},
		{"", "/v1/admin/parked", "parked"},
	} {
		reader, name := as(s, list.user), timeline.CursorList(list.name)
		if _, err := name.Position(reader.Get(list.path).At("next_cursor").Str()); err != nil {
			t.Fatalf("%s is not the list %q", list.path, name)
		}
		for range 100 {
			position := codec.New(0)
			for range random.IntN(6) {
				position = position.Uint(numbers[random.IntN(len(numbers))])
			}
			if answer := reader.Try("GET", list.path+"?cursor="+name.Cursor(position), nil); answer.Code() == "unavailable" {
				t.Fatalf("%s at %x: %s", list.path, position, answer)
			}
		}
	}
}
