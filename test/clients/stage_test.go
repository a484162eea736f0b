package clients

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// A stage is one scenario for one client: its user, a peer who calls the server directly, and their two conversations.
type stage struct {
	testing.TB
	*proxy
	admin           *client.Admin
	user, peer      string
	direct, channel string
	drive           driver
	firstTokenLife  time.Duration
	input           io.Writer

	heardMu   sync.Mutex
	heard     map[string][]string // by topic, the lines that have not been expected yet
	lastHeard time.Time
	tokens    []string
}

func newStage(t testing.TB, server *servertest.Server, drive driver) *stage {
	name := strings.ReplaceAll(t.Name(), "/", ":")
	s := &stage{
		TB: t, proxy: &proxy{server: server.URL, passed: map[string]int{}}, admin: client.NewAdmin(server.URL, servertest.AdminKey),
		user: name, peer: name + ":对方", drive: drive, firstTokenLife: time.Hour, heard: map[string][]string{},
	}
	for _, user := range []string{s.user, s.peer} {
		_, err := s.admin.IssueToken(t.Context(), user, 0)
		testenv.Must(t, err)
	}
	channel, err := s.admin.ActAs(s.peer).CreateChannel(t.Context(), client.GroupDraft{Name: "News", Members: []string{s.user}})
	testenv.Must(t, err)
	s.direct, s.channel = client.DirectConv(s.user, s.peer), channel.Conv
	testenv.Eventually(t, "the channel to be in the user's list", func() bool {
		list, err := s.admin.ActAs(s.user).Conversations(t.Context(), client.Paging{})
		return err == nil && len(list.Items) == 1
	})
	return s
}

// start runs the driver until the scenario ends. By then it must have said nothing unexpected, and it must exit by itself.
func (s *stage) start() {
	routes := http.NewServeMux()
	routes.Handle("/v1/ws", s.proxy)
	routes.HandleFunc("/token", s.signToken)
	front := httptest.NewServer(routes)
	in, input, err := os.Pipe()
	testenv.Must(s, err)
	output, out := io.Pipe()
	s.input = input
	ctx, kill := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.hear(output) })
	running.Go(func() {
		if err := s.drive(ctx, front.URL, s.user, in, out); err != nil {
			s.Errorf("the driver failed: %v", err)
		}
		_, _ = in.Close(), out.Close()
	})
	s.Cleanup(func() {
		defer kill()
		defer time.AfterFunc(testenv.Patience, kill).Stop()
		_ = input.Close()
		running.Wait()
		s.setDown(true)
		front.Close()
		for topic, lines := range s.heard {
			if len(lines) > 0 {
				s.Errorf("it also said %s %q", topic, lines)
			}
		}
	})
	s.expect("state", "connected")
	testenv.Eventually(s, "the channel's cursor", func() bool { return s.count("reply to conversation.sync") > 0 })
	s.expectLive() // so that reply has arrived too
}

func (s *stage) signToken(w http.ResponseWriter, _ *http.Request) {
	s.heardMu.Lock()
	defer s.heardMu.Unlock()
	life := time.Hour
	if len(s.tokens) == 0 {
		life = s.firstTokenLife
	}
	token := servertest.Token(servertest.M{"sub": s.user, "iat": time.Now().Unix(), "exp": time.Now().Add(life).Unix()})
	s.tokens = append(s.tokens, token)
	_, _ = io.WriteString(w, token)
}

func (s *stage) firstToken() string {
	s.heardMu.Lock()
	defer s.heardMu.Unlock()
	return s.tokens[0]
}

func (s *stage) hear(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		topic, rest, _ := strings.Cut(lines.Text(), " ")
		s.heardMu.Lock()
		s.heard[topic] = append(s.heard[topic], rest)
		s.lastHeard = time.Now()
		s.heardMu.Unlock()
	}
}

// expect waits for the driver's next lines on a topic.
func (s *stage) expect(topic string, want ...string) {
	s.Helper()
	var got []string
	testenv.Eventually(s, fmt.Sprintf("%s %q", topic, want), func() bool {
		s.heardMu.Lock()
		defer s.heardMu.Unlock()
		if len(s.heard[topic]) < len(want) {
			return false
		}
		got, s.heard[topic] = s.heard[topic][:len(want)], s.heard[topic][len(want):]
		return true
	})
	if !slices.Equal(got, want) {
		s.Fatalf("it said %s %q, want %q", topic, got, want)
	}
}

// expectLive shows that a new message is the next that the client hears.
func (s *stage) expectLive() {
	s.Helper()
	s.peerSends(s.direct, "在吗？")
	s.expect("message", "在吗？")
}

func (s *stage) clientSends(conv string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		_, err := fmt.Fprintln(s.input, conv, text)
		testenv.Must(s, err)
	}
}

func (s *stage) peerSends(conv string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		_, err := s.admin.ActAs(s.peer).Send(s.Context(), client.Draft{Conv: conv, Text: text})
		testenv.Must(s, err)
	}
}

// expectStored checks all that the user has written to the peer.
func (s *stage) expectStored(want ...string) {
	s.Helper()
	var got []string
	admin := servertest.At(s, s.server).Admin()
	for _, message := range slices.Backward(admin.All(servertest.Path("/v1/admin/conversations/%s/messages", s.direct))) {
		if message.At("from").Str() == s.user {
			got = append(got, message.At("text").Str())
		}
	}
	if !slices.Equal(got, want) {
		s.Fatalf("the server has %q, want %q", got, want)
	}
}
