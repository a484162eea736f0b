package gateway_test

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/test/servertest"
)

const framesFile = "testdata/frames.jsonl"

// A step is one line of the fixture, and does one thing on its socket.
type step struct {
	Socket  string         `json:"socket"`
	Send    jsontext.Value `json:"send"`
	Receive map[string]any `json:"receive"`
	Await   int            `json:"await"` // the reply to this request, whatever it holds
	Leave   bool           `json:"leave"`
	Closed  int            `json:"closed"` // by the server, with this code
}

// samples maps what the fixture writes for a value that differs between runs to this run's.
type samples map[string]string

// fit returns want with its samples replaced. A new sample takes its value from got.
func (s samples) fit(name string, want, got any) any {
	switch want := want.(type) {
	case map[string]any:
		got, _ := got.(map[string]any)
		for name := range want {
			want[name] = s.fit(name, want[name], got[name])
		}
	case []any:
		got, _ := got.([]any)
		for i := range min(len(want), len(got)) {
			want[i] = s.fit(name, want[i], got[i])
		}
	case string:
		got, _ := got.(string)
		if got != "" && (name == "message" || name == "now") { // an error's wording may change, and the time does
			return got
		}
		if got != "" && slices.Contains([]string{"id", "cursor", "next_cursor", "created_at", "last_seen"}, name) {
			if s[want] == "" {
				s[want] = got
			}
			return s[want]
		}
	}
	return want
}

func (s samples) fill(frame string) string {
	for sample, value := range s {
		frame = strings.ReplaceAll(frame, `"`+sample+`"`, `"`+value+`"`)
	}
	return frame
}

func TestTheServerSpeaksThePinnedFrames(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	values := samples{"<alice>": s.User("alice").Token, "<bob>": s.User("bob").Token}
	sockets := map[string]*servertest.Socket{}
	fixture, err := os.ReadFile(framesFile)
	check(t, err)
	for line := range bytes.Lines(fixture) {
		var do step
		check(t, json.Unmarshal(line, &do, json.RejectUnknownMembers(true)))
		if sockets[do.Socket] == nil {
			sockets[do.Socket] = s.Dial()
		}
		switch socket := sockets[do.Socket]; {
		case do.Send != nil:
			socket.SendRaw(values.fill(string(do.Send)))
		case do.Await != 0:
			socket.Reply(do.Await)
		case do.Leave:
			check(t, socket.CloseNow())
		case do.Closed != 0:
			if code, _ := socket.Closed(); code != do.Closed {
				t.Errorf("closed with %d at %s", code, line)
			}
		default:
			if got := receive(t, socket, do.Receive); !reflect.DeepEqual(got, values.fit("", do.Receive, got)) {
				t.Errorf("got %v at %s", got, line)
			}
		}
		s.Settle()
	}
}

// receive returns the next frame that has the id or the push of want.
func receive(t *testing.T, socket *servertest.Socket, want map[string]any) (got map[string]any) {
	socket.Frame(func(frame servertest.Value) bool {
		got = nil
		check(t, json.Unmarshal([]byte(frame.String()), &got))
		return got["id"] == want["id"] && got["push"] == want["push"]
	})
	return got
}

func TestTheManualShowsOnlyPinnedFrames(t *testing.T) {
	fixture, err := os.ReadFile(framesFile)
	check(t, err)
	manual, err := os.ReadFile("../docs/protocol.md")
	check(t, err)
	shown := 0
	for line := range strings.Lines(string(manual)) {
		for arrow, member := range map[string]string{"→ ": `"send":`, "← ": `"receive":`} {
			if frame, ok := strings.CutPrefix(strings.TrimSpace(line), arrow); ok {
				if shown++; !bytes.Contains(fixture, []byte(member+frame+"}\n")) {
					t.Errorf("%s does not have %s", framesFile, line)
				}
			}
		}
	}
	if shown == 0 {
		t.Error("found no frame in the manual")
	}
}
