package e2e

import (
	"crypto"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func expectClose(t *testing.T, socket *Socket, want int) {
	t.Helper()
	if code, _ := socket.Closed(); code != want {
		t.Fatalf("closed with %d, want %d", code, want)
	}
}

func TestBadTokensAreRefusedOverBothTransports(t *testing.T) {
	t.Parallel()
	s := Start(t)
	later := time.Now().Add(time.Hour).Unix()
	signed := func(method jwt.SigningMethod, key any) string {
		token, err := jwt.NewWithClaims(method, jwt.MapClaims{"sub": "alice", "exp": later}).SignedString(key)
		if err != nil {
			t.Fatal(err)
		}
		return token
	}
	for token, code := range map[string]string{
		"":                                    "unauthorized",
		"garbage":                             "unauthorized",
		AdminKey:                              "unauthorized",
		Token(M{"sub": "alice"}):              "unauthorized",
		Token(M{"exp": later}):                "unauthorized",
		Token(M{"sub": "..", "exp": later}):   "unauthorized",
		Token(M{"sub": "a\nb", "exp": later}): "unauthorized",
		Token(M{"sub": "alice", "exp": time.Now().Unix()}):              "token_expired",
		signed(jwt.SigningMethodHS256, []byte("another secret")):        "unauthorized",
		signed(jwt.SigningMethodHS512, []byte(JWTSecret)):               "unauthorized",
		signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType): "unauthorized",
	} {
		s.Bearer(token).Fails(code, "GET", "/v1/sync", nil)
		socket := s.Dial()
		Expect(t, socket.Try("connect", M{"token": token}), M{"error": M{"code": code}})
		expectClose(t, socket, 4401)
	}
	s.User("alice").Fails("unauthorized", "POST", "/v1/admin/tokens", M{"user": "bob"})
	s.User("alice").Fails("unauthorized", "GET", "/metrics", nil)
}

func TestConnectComesFirstAndInTime(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	early := s.Dial()
	Expect(t, early.Try("ping", nil), M{"error": M{"code": "unauthorized"}})
	expectClose(t, early, 4401)

	socket, alice := s.Dial(), s.User("alice")
	Expect(t, socket.Try("connect", M{"token": alice.Token, "cursor": "nonsense"}), M{"error": M{"code": "invalid"}})
	Expect(t, socket.Do("connect", M{"token": alice.Token}), M{"user": "alice"})
	Expect(t, socket.Push("sync"), M{"items": []any{}, "has_more": false})
	Expect(t, socket.Try("connect", M{"token": alice.Token}), M{"error": M{"code": "invalid"}})

	s.Restart(func(c *Config) { c.Test.Timing.Connect = 20 * time.Millisecond })
	expectClose(t, socket, 1012)
	expectClose(t, s.Dial(), 4401)
}

func TestNoSyncPushOvertakesTheReplyToConnect(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	for i := range 40 {
		socket, user := s.Dial(), s.User(fmt.Sprint("user", i))
		for range 100 { // their errors keep the writer busy while connect runs
			socket.SendRaw("?")
		}
		id := socket.Send("connect", M{"token": user.Token})
		Expect(t, socket.Frame(func(frame Value) bool { return frame.Code() == "" }), M{"id": id})
		_ = socket.CloseNow()
	}
}

func TestAConnectionEndsWithItsTokenUnlessRefreshed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	brief := s.Bearer(Token(M{"sub": "alice", "exp": time.Now().Unix() + 5}))
	kept := brief.Connect("")
	Expect(t, kept.Try("token.refresh", M{"token": s.User("bob").Token}), M{"error": M{"code": "forbidden"}})
	kept.Do("token.refresh", M{"token": s.User("alice").Token})
	lapsed := brief.Connect("")

	Expect(t, lapsed.Reply(0), M{"error": M{"code": "token_expired"}})
	expectClose(t, lapsed, 4401)
	kept.Do("ping", nil)
}

func TestAUserHasAtMost32Connections(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	first := alice.Connect("")
	for range 31 {
		alice.Connect("")
	}
	if refusal := s.Dial().Try("connect", M{"token": alice.Token}); !strings.Contains(refusal.String(), "32 connections") {
		t.Fatal(refusal)
	}
	_ = first.CloseNow()
	testenv.Eventually(t, "a free place", func() bool { return s.Dial().Try("connect", M{"token": alice.Token}).Code() == "" })
}

func TestAConnectionThatAnswersNoPingIsDropped(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.Test.Timing.Ping = 200 * time.Millisecond })
	s.User("alice").Connect("") // and is never read again, so it sends no pong
	testenv.Eventually(t, "the drop", func() bool {
		_, metrics := s.Admin().Raw("GET", "/metrics", nil)
		return strings.Contains(string(metrics), `imserver_connections_closed_total{cause="no pong"} 1`)
	})
}

func TestATokenMayBeginAMinuteEarlyButEndsOnTime(t *testing.T) {
	t.Parallel()
	key := newECKey(t)
	s, now := (&provider{keys: map[string]crypto.Signer{"a": key}}).serve(t), time.Now().Unix()
	for code, claims := range map[string]M{
		"":              {"sub": "alice", "exp": now + 3600, "nbf": now + 60, "iat": now + 60},
		"unauthorized":  {"sub": "alice", "exp": now + 3600, "nbf": now + 600},
		"token_expired": {"sub": "alice", "exp": now},
	} {
		for _, token := range []string{Token(claims), providerToken(t, jwt.SigningMethodES256, "a", key, claims)} {
			if got := s.Bearer(token).Try("GET", "/v1/sync", nil); got.Code() != code {
				t.Errorf("%v gave %s, want %q", claims, got, code)
			}
		}
	}
}
