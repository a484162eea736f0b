//go:build unix

package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

func TestPostgresPromotesAStandbyThatIsBehind(t *testing.T) {
	testenv.Long(t)
	d := newDeployment(t)
	primary, standby := newDatabase(t), newDatabase(t)
	primary.create()
	standby.follow(primary)
	s := beginLossStory(t, d, urlOf(primary, standby))
	standby.await(fmt.Sprintf("SELECT pg_last_wal_replay_lsn() >= '%s'", primary.query("SELECT pg_current_wal_lsn()")))
	standby.kill()
	s.writeWhatIsLost()
	closed := s.connectBob()

	primary.kill()
	standby.start()
	standby.promote()
	if status := websocket.CloseStatus(<-closed); status != websocket.StatusServiceRestart {
		t.Errorf("a socket that is ahead of the store ended with status %d", status)
	}
	s.expectOnlyWhatWasKept()
}

// This follows the steps in docs/operations.md.
func TestPostgresIsRestoredToAPointInTime(t *testing.T) {
	testenv.Long(t)
	d := newDeployment(t)
	original, restored := newDatabase(t), newDatabase(t)
	archive := original.home
	original.create("archive_mode=on", "archive_command=cp %p "+archive+"/%f")
	restored.copyOf(original)
	s := beginLossStory(t, d, urlOf(original, restored))
	point := original.query("SELECT now()")
	s.writeWhatIsLost()

	for _, n := range d.nodes {
		testenv.Must(t, n.end(syscall.SIGTERM))
	}
	last := original.query("SELECT pg_walfile_name(pg_switch_wal())")
	original.await(fmt.Sprintf("SELECT last_archived_wal >= '%s' FROM pg_stat_archiver", last))
	original.kill()
	testenv.Must(t, os.WriteFile(filepath.Join(restored.data(), "recovery.signal"), nil, 0o644))
	restored.start("restore_command=cp "+archive+"/%f %p", "recovery_target_time="+point, "recovery_target_action=promote")
	restored.await("SELECT NOT pg_is_in_recovery()")
	s.check()
	d.start(d.nodes...)
	s.expectOnlyWhatWasKept()
}

// lossStory has Ann write to Bob, who reads a feed, on both sides of the point that the database goes back to.
type lossStory struct {
	*deployment
	ctx           context.Context
	url           string
	keptPost      string
	before, after string // Bob's cursors
	ids           map[string]bool
}

func beginLossStory(t *testing.T, d *deployment, url string) *lossStory {
	d.onPostgres(url, 2, "--search", "postgres")
	s := &lossStory{deployment: d, ctx: t.Context(), url: url, ids: map[string]bool{}}
	for _, name := range []string{"ann", "bob", "cat", "dan", "eve"} {
		_, err := d.nodes[0].admin.PutUser(s.ctx, name, client.UserEdit{Name: new(name), FeedMode: "push"})
		testenv.Must(t, err)
	}
	testenv.Must(t, s.as("bob").Follow(s.ctx, "cat"))
	s.keptPost = s.post("cat", "kept")
	s.post("dan", "by dan")
	s.post("eve", "by eve")
	s.send("kept", 1)
	s.expectFeed("kept (cat)")
	s.expectFound("kept", 1)
	s.before = s.cursor()
	return s
}

// writeWhatIsLost also reads it on every node, so that each cache holds it.
func (s *lossStory) writeWhatIsLost() {
	s.send("lost", 3)
	s.post("cat", "lost")
	testenv.Must(s.t, s.as("cat").DeletePost(s.ctx, s.keptPost))
	testenv.Must(s.t, s.as("bob").Follow(s.ctx, "dan"))
	_, err := s.nodes[0].admin.PutUser(s.ctx, "cat", client.UserEdit{Name: new("renamed")})
	testenv.Must(s.t, err)
	s.expectFeed("lost (renamed)", "by dan (dan)")
	s.expectFound("lost", 3)
	s.after = s.cursor()
}

func (s *lossStory) expectOnlyWhatWasKept() {
	// Before anything is read, Bob's follows reach the version that they had, and his sync passes his cursor.
	s.retry(func() error { return s.as("bob").Follow(s.ctx, "eve") })
	s.send("new", 5)
	s.awaitSettled()
	s.awaitEmptyLanes()
	s.expectFeed("by eve (eve)", "kept (cat)")
	s.expectFound("new", 5)
	s.expectFound("kept", 1)
	s.expectFound("lost", 0)
	for _, n := range s.nodes {
		bob := n.admin.ActAs("bob")
		if _, err := bob.Sync(s.ctx, client.Paging{Cursor: s.after}, 0); !errors.Is(err, client.ErrCursorExpired) {
			s.t.Errorf("a cursor from after the point gave %v", err)
		}
		page, err := bob.Sync(s.ctx, client.Paging{Cursor: s.before}, 0)
		testenv.Must(s.t, err)
		var got []string
		for _, e := range page.Items {
			if e.Type == created {
				got = append(got, fmt.Sprint(e.Message.Seq, " ", e.Message.Text))
			}
		}
		if want := []string{"2 new", "3 new", "4 new", "5 new", "6 new"}; !slices.Equal(got, want) {
			s.t.Errorf("a cursor from before the point gave %q", got)
		}
	}
	for _, n := range s.nodes {
		testenv.Must(s.t, n.end(syscall.SIGTERM))
	}
	s.check()
}

func (s *lossStory) as(user string) *client.Client { return s.nodes[0].admin.ActAs(user) }

func (s *lossStory) retry(request func() error) { resend(s.t, "an answer", request) }

func (s *lossStory) issued(id string) string {
	if s.ids[id] {
		s.t.Errorf("the ID %s is used twice", id)
	}
	s.ids[id] = true
	return id
}

func (s *lossStory) send(text string, times int) {
	for i := range times {
		var sent client.Message
		s.retry(func() (err error) {
			sent, err = s.as("ann").Send(s.ctx, client.Draft{To: "bob", Text: text, ClientID: fmt.Sprint(text, i)})
			return err
		})
		s.issued(sent.ID)
	}
}

func (s *lossStory) post(author, text string) string {
	post, err := s.as(author).CreatePost(s.ctx, client.PostDraft{Feed: client.Home, Text: text})
	testenv.Must(s.t, err)
	return s.issued(post.ID)
}

func (s *lossStory) cursor() string {
	s.awaitEmptyLanes()
	page, err := s.as("bob").Sync(s.ctx, client.Paging{Cursor: "now"}, 0)
	testenv.Must(s.t, err)
	return page.NextCursor
}

// expectFeed allows no wait once the lanes are empty, since a stale cache might expire during one.
func (s *lossStory) expectFeed(want ...string) {
	s.awaitEmptyLanes()
	for _, n := range s.nodes {
		page, err := n.admin.ActAs("bob").Feed(s.ctx, client.Home, client.Paging{})
		testenv.Must(s.t, err)
		var got []string
		for _, post := range page.Items {
			got = append(got, fmt.Sprintf("%s (%s)", post.Text, page.Users[post.Author].Name))
		}
		if !slices.Equal(got, want) {
			s.t.Errorf("Bob's feed on %s is %q, want %q", n.url, got, want)
		}
	}
}

func (s *lossStory) expectFound(word string, want int) {
	eventually(s.t, fmt.Sprint(want, " hits for ", word), func() bool {
		page, err := s.as("bob").SearchMessages(s.ctx, client.Search{Query: word}, client.Paging{})
		return err == nil && len(page.Items) == want
	})
}

// connectBob returns what ends his socket.
func (s *lossStory) connectBob() <-chan error {
	token, err := s.nodes[1].admin.IssueToken(s.ctx, "bob", 2*patience)
	testenv.Must(s.t, err)
	conn, _, err := websocket.Dial(s.ctx, s.nodes[1].url+"/v1/ws", nil)
	testenv.Must(s.t, err)
	var f frame
	testenv.Must(s.t, wsjson.Write(s.ctx, conn, map[string]any{"id": 1, "op": "connect", "data": map[string]any{"token": token.Token, "cursor": s.after}}))
	if testenv.Must(s.t, wsjson.Read(s.ctx, conn, &f)); f.Error != nil {
		s.t.Fatal(f.Error)
	}
	closed := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		var err error
		for err == nil {
			err = wsjson.Read(ctx, conn, &f)
		}
		closed <- err
	}()
	return closed
}

func (s *lossStory) check() {
	report, err := exec.CommandContext(s.ctx, binary(s.t), "check", "--postgres", s.url).CombinedOutput()
	if err != nil || !strings.Contains(string(report), "Faults left: 0") {
		s.t.Fatalf("%v: %s", err, report)
	}
}
