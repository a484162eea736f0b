package operations

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

const year = 365 * 24 * time.Hour

func clockAhead(by time.Duration) Option { return func(c *Config) { c.Test.ClockBehind = -by } }

func expectDated(t *testing.T, message Value, ahead time.Duration) {
	t.Helper()
	id, err := strconv.ParseUint(message.At("id").Str(), 10, 64)
	testenv.Must(t, err)
	if at := timeline.ID(id).Time(); (time.Until(at) - ahead).Abs() > time.Hour {
		t.Fatalf("the ID is of %s", at)
	}
}

func TestAWrongClockRefusesWritesAndLeavesNothingBehind(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		s.User(bob)
		s.User(alice).Post("/v1/messages", numbered(1))
		for ahead, cause := range map[time.Duration]string{-time.Since(time.Unix(60, 0)): "clock reads 1970", year: "--accept-clock"} {
			s.Restart(clockAhead(ahead))
			if why := as(s, alice).Fails("unavailable", "POST", "/v1/messages", numbered(2)); !strings.Contains(why, cause) {
				t.Fatal(why)
			}
			Expect(t, as(s, bob).Get(Path("/v1/conversations/%s/messages", direct)).At("items"), []M{{"seq": 1}})
		}
		s.Restart(clockAhead(0))
		expectDated(t, as(s, alice).Post("/v1/messages", numbered(2)), 0)

		s.Restart(clockAhead(year))
		expectSound(t, runCheck(t, s, repair.Options{AcceptClock: true}))
		s.Restart()
		expectDated(t, as(s, alice).Post("/v1/messages", numbered(3)), year)
	})
}

func TestAStoreWithIDsFrom1970GoesOn(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Stop()
	const issued = timeline.ID(13_041_000_000_000_000_000) >> 22 << 22
	withStore(t, s.Config, func(store timeline.Store) {
		write(t, store, timeline.Write{Key: timeline.NewestIDKey(0), Value: []byte(issued.Row())})
	})
	s.Restart()
	id := s.User(alice).Post("/v1/posts", M{"feed": "home", "text": "late"}).At("id").Str()
	if len(id) != len(issued.String()) || id <= issued.String() {
		t.Fatalf("%s follows %s", id, issued)
	}
	Expect(t, as(s, alice).Get("/v1/posts/"+id), M{"text": "late"})
}

// loggingTo keeps a server's warnings, from its next start.
func loggingTo(logs **observer.ObservedLogs) Option {
	return func(c *Config) {
		var kept zapcore.Core
		kept, *logs = observer.New(zap.WarnLevel)
		c.Log = zap.New(kept)
	}
}

func TestMessagesExpireOnTimeAfterTheClockWasAhead(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const ahead = 23 * time.Hour
	messages := Path("/v1/conversations/%s/messages", direct)
	for name, retention := range map[string]time.Duration{"the chat's retention": 0, "the server's": time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := Start(t, clockAhead(-2*time.Hour))
			s.User(bob)
			s.User(alice).Post("/v1/groups", M{})
			s.Restart(clockAhead(ahead), func(c *Config) { c.Log = zap.NewNop() }) // over a day in all, so nothing is dropped before the stop
			if retention == 0 {
				as(s, alice).Do("PATCH", Path("/v1/conversations/%s", direct), M{"settings": M{"retention_seconds": 1}})
			}
			early := as(s, alice).Post("/v1/messages", M{"to": bob, "text": "from the future"})
			s.Stop()
			withStore(t, s.Config, func(store timeline.Store) { // since clockAhead moves only IDs
				row := rowsOf(t, store, named(event(direct, "msg", uint64(early.At("seq").Int()))))[0]
				row.Value = bytes.Replace(row.Value, []byte(`"`+early.At("created_at").Str()+`"`), api.TimeOf(time.Now().Add(ahead)).AppendJSON(nil), 1)
				write(t, store, row)
			})

			var logs *observer.ObservedLogs
			var store timeline.Store
			s.Restart(clockAhead(0), loggingTo(&logs), watched(&store), func(c *Config) { c.MessageRetention = retention })
			sent := as(s, alice).Post("/v1/messages", M{"to": bob, "text": "brief"})
			expectDated(t, sent, ahead)
			if retention == 0 {
				created, _ := time.Parse(time.RFC3339, sent.At("created_at").Str())
				if expires, _ := time.Parse(time.RFC3339, sent.At("expires_at").Str()); expires.Sub(created) != time.Second {
					t.Fatalf("the message is %s", sent)
				}
			}
			testenv.Eventually(t, "the message to leave the store", func() bool {
				return len(rowsOf(t, store, named(event(direct, "msg", uint64(sent.At("seq").Int()))))) == 0
			})
			Expect(t, as(s, bob).Get(messages+"?limit=1").At("items"), []M{{"text": "from the future"}})
			if n := logs.FilterMessageSnippet("the clock is behind").Len(); n != 1 {
				t.Errorf("the clock is logged %d times", n)
			}
			expectSound(t, runCheck(t, s, repair.Options{}))
		})
	}
}

func TestARestartDoesNotEndTheGraceAfterALeap(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		s.User(bob)
		s.User(alice).Post("/v1/messages", numbered(1))
		var logs *observer.ObservedLogs
		for i := range 3 {
			s.Restart(clockAhead(0), loggingTo(&logs), func(c *Config) { c.MessageRetention = 30 * 24 * time.Hour })
			as(s, alice).Post("/v1/messages", numbered(2+i))
			if s.DB().MayExpire(time.Now()) || logs.FilterMessageSnippet("deletion for age waits").Len() == 0 {
				t.Fatalf("start %d may delete, or has logged only %v", i+1, logs.All())
			}
		}
		s.Restart(clockAhead(-100*24*time.Hour), func(c *Config) { c.MessageRetention = 0 })
		Expect(t, as(s, bob).Get(Path("/v1/conversations/%s/messages/1", direct)), M{"seq": 1})
		if !s.DB().MayExpire(time.Now()) {
			t.Error("the clock is back where it was, and nothing may be deleted")
		}
	}, clockAhead(-100*24*time.Hour))
}
