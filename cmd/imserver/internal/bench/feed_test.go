package bench

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestTheRankedAndSkewedLoadsRunAndRunAgain(t *testing.T) {
	testenv.Slow(t)
	target := Target{Server: servertest.Start(t).URL, AdminKey: servertest.AdminKey, Patience: time.Minute, Progress: io.Discard}
	ranked := Feed{Users: 30, Follows: 8, Posts: 200, Readers: 2, Duration: 50 * time.Millisecond}
	skewed := ranked
	ranked.Ranking, ranked.Likes = "top", 20
	skewed.Thresholds, skewed.Posts, skewed.Pages = []string{"10", "auto"}, 20, 20
	for _, load := range []struct {
		feed   Feed
		phases []string
	}{{ranked, []string{"ranked: read at peak"}}, {skewed, []string{"threshold 10", "threshold auto"}}} {
		first, err := Run(t.Context(), target, load.feed)
		if err != nil {
			t.Fatal(err)
		}
		load.feed.Reuse = first.Users
		again, err := Run(t.Context(), target, load.feed)
		if err != nil || !slices.EqualFunc(again.Phases, load.phases, func(p Phase, name string) bool { return p.Name == name && p.Count > 0 }) {
			t.Errorf("got %+v, %v", again.Phases, err)
		}
	}
}

func TestAVisitNoticesARepeatAndARisingScore(t *testing.T) {
	for page, want := range map[string]bool{
		`{"id":"1","score":2},{"id":"2","score":2}`: true,
		`{"id":"1","score":2},{"id":"1","score":1}`: false,
		`{"id":"1","score":2},{"id":"2","score":3}`: false,
		`{"id":"1","score":2},"has_more":true`:      false,
	} {
		if v := (&visit{seen: map[string]bool{}, lastScore: 9}); v.take([]byte(page)) != want {
			t.Errorf("%s was not judged %v", page, want)
		}
	}
}
