package push

import (
	"context"
	"fmt"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

func TestAHostOrAProviderThatHangsTakesOnlyItsOwnRoom(t *testing.T) {
	t.Parallel()
	pool, release := newCallPool[string](), make(chan struct{})
	defer pool.close()
	started := func(name string, to route) bool {
		f, _ := pool.findOrStart(name, to, func(context.Context) string { <-release; return name })
		return f != nil
	}
	fill := func(to route) (n int) {
		for started(fmt.Sprint(to, n), to) {
			n++
		}
		return n
	}
	if n := fill(route{webPush, "slow.example"}); n != maxHostCalls || !started("other host", route{webPush, "other.example"}) {
		t.Errorf("one host had %d calls, or left no room", n)
	}
	if n := fill(route{provider: apns}); n != maxProviderCalls || !started("other provider", route{provider: fcm}) {
		t.Errorf("one provider had %d calls, or left no room", n)
	}
	close(release)
	testenv.Eventually(t, "a call's own result", func() bool {
		result, state := pool.poll("other provider", route{provider: fcm}, nil)
		return state == finished && result == "other provider"
	})
	testenv.Eventually(t, "room again", func() bool { return started("late", route{provider: apns}) })
}
