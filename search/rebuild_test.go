package search_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/opensearch"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// gatedStore is a store whose walks wait for a gate to open.
type gatedStore struct {
	timeline.Store
	open chan struct{}
}

func (s gatedStore) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	return s.Store.Walk(ctx, from, func(key timeline.Key, value []byte) error {
		select {
		case <-s.open:
			return visit(key, value)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func TestWhatChangesDuringABuildIsFound(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s, open := servertest.Start(t), make(chan struct{})
	ann, bob := s.User("ann"), s.User("bob")
	send(ann, "bob", "word kept")
	edited, recalled := send(ann, "bob", "draft"), send(ann, "bob", "word recalled")
	bob.Post("/v1/posts", M{"feed": "home", "text": "word posted"})
	s.Restart(engine("embedded"), func(c *servertest.Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { return gatedStore{store, open} }
	})
	ann.Fails("unavailable", http.MethodGet, path("word"), nil)
	ann.Do(http.MethodPatch, messagePath(edited), M{"text": "word edited"})
	ann.Do(http.MethodDelete, messagePath(recalled), nil)
	send(ann, "bob", "word added")
	servertest.Expect(t, status(s), M{"state": "building", "shards_ready": 0})
	close(open)
	awaitIndex(t, s)
	expectFound(t, bob, path("word"), "word added", "word edited", "word kept")
	expectFound(t, ann, path("word", "in", "posts"), "word posted")
}

func TestTheIndexIsRebuiltWhenItMustBeAndOnlyThen(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	logged, logs := observer.New(zap.InfoLevel)
	s := servertest.Start(t, onDisk(t), engine("embedded"), func(c *servertest.Config) { c.Log = zap.New(logged) })
	ann, dir := s.User("ann"), filepath.Join(s.Config.Data, "search")
	s.User("bob")
	var texts []string
	write := func() {
		texts = append([]string{fmt.Sprint("word ", len(texts))}, texts...)
		send(ann, "bob", texts[0])
	}
	after := func(what string, builds int, happen func()) {
		t.Helper()
		awaitIndex(t, s)
		write() // which is still in the log when the server stops
		s.Stop()
		logs.TakeAll()
		happen()
		s.Restart(engine("embedded"))
		awaitIndex(t, s)
		expectFound(t, ann, path("word"), texts...)
		if got := logs.FilterMessage("building the search index").Len(); got != builds {
			t.Errorf("after %s, it was built %d times", what, got)
		}
	}
	damage := func(pattern string, change func([]byte) []byte) func() {
		return func() {
			files, err := filepath.Glob(filepath.Join(dir, "0", pattern))
			testenv.Must(t, err)
			for _, file := range files {
				content, err := os.ReadFile(file)
				testenv.Must(t, err)
				testenv.Must(t, os.WriteFile(file, change(content), 0o600))
			}
		}
	}
	repair := func() {
		_, err := imserver.Check(t.Context(), s.Config.Config, imserver.CheckOptions{Repair: true, AcceptLoss: true})
		testenv.Must(t, err)
	}

	after("a restart", 0, func() {})
	after("a crash in the middle of a merge", 0, func() {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, "0", "0000000fffff.zap"), []byte("half"), 0o600))
	})
	after("a spell without search or writes", 1, func() {
		s.Restart(engine(""))
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the index was kept while search was off: %v", err)
		}
	})
	after("a write without search", 1, func() { s.Restart(engine("")); write() })
	after("its loss", 1, func() { testenv.Must(t, os.RemoveAll(dir)) })
	after("a flipped bit", 1, damage("*.zap", func(b []byte) []byte { b[len(b)/3] ^= 1; return b }))
	after("its root was cut short", 1, damage("root.bolt", func(b []byte) []byte { return b[:len(b)/4] }))
	after("its root was overwritten", 1, damage("root.bolt", func(b []byte) []byte { return []byte(strings.Repeat("x", len(b))) }))
	after("a repair that found nothing", 0, repair)
	after("a repair", 1, func() {
		store, err := pebble.Open(pebble.Options{Dir: filepath.Join(s.Config.Data, "store"), Log: zap.NewNop()})
		testenv.Must(t, err)
		journal, err := store.Claim(t.Context(), 0)
		testenv.Must(t, err)
		first := timeline.RawTimeline{Owner: timeline.NewOwner("conv:ann:bob"), Name: "msg"}.EventKey(1)
		testenv.Must(t, errors.Join(journal.Commit(t.Context(), []timeline.Write{{Key: first}}), store.Close()))
		texts = texts[:len(texts)-1]
		repair()
	})
	older := filepath.Join(t.TempDir(), "store")
	after("a copy of the store", 0, func() { testenv.Must(t, os.CopyFS(older, os.DirFS(filepath.Join(s.Config.Data, "store")))) })
	kept := texts
	send(ann, "bob", "word lost")
	after("the store went back to that copy", 1, func() {
		testenv.Must(t, os.RemoveAll(filepath.Join(s.Config.Data, "store")))
		testenv.Must(t, os.CopyFS(filepath.Join(s.Config.Data, "store"), os.DirFS(older)))
		texts = kept
	})
}

func TestChatGoesOnWhileOpenSearchIsAway(t *testing.T) {
	t.Parallel()
	address, index := testenv.OpenSearch(t)
	var away atomic.Bool
	front := inFront(t, address, func(r *http.Request) {
		if _, password, _ := r.BasicAuth(); away.Load() || password != "secret" {
			panic(http.ErrAbortHandler)
		}
	})
	s := servertest.Start(t, engine(strings.Replace(front, "//", "//im:secret@", 1)+"?index="+index))
	ann, bob := s.User("ann"), s.User("bob")
	send(ann, "bob", "word before")
	recalled := send(ann, "bob", "word recalled")
	awaitIndex(t, s)

	away.Store(true)
	send(ann, "bob", "word meanwhile")
	ann.Do(http.MethodDelete, messagePath(recalled), nil)
	bob.Fails("unavailable", http.MethodGet, path("word"), nil)
	testenv.Eventually(t, "the status to tell", func() bool { return status(s).At("state").Str() == "unavailable" })
	if now := status(s); now.At("backlog").Int() != 2 || strings.Contains(now.String(), "secret") {
		t.Errorf("the status is %s", now)
	}
	away.Store(false)
	awaitIndex(t, s)
	expectFound(t, bob, path("word"), "word meanwhile", "word before")

	direct, err := opensearch.New(address, index, func() int { return 1 })
	testenv.Must(t, err)
	expectHits(t, direct, words.Query{Terms: []string{"word"}, Scopes: map[string]uint64{"conv:ann:bob": 0}}, "conv:ann:bob 3 conv:ann:bob 1")

	testenv.DeleteIndexes(t, address, index)
	testenv.Eventually(t, "a new index", func() bool { return bob.Try(http.MethodGet, path("word"), nil).Code() == "" })
	expectFound(t, bob, path("word"), "word meanwhile", "word before")
}

func TestTheLogIsTrimmed(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, engine("embedded"))
	ann, bob := s.User("ann"), s.User("bob")
	logHead := func() timeline.Head {
		log := timeline.RawTimeline{Owner: timeline.ShardOwner(0), Name: "searchlog"}
		head, err := timeline.Read(t.Context(), s.DB(), func(v *timeline.View) (timeline.Head, error) { return log.Head(v), nil })
		testenv.Must(t, err)
		return head
	}
	send(ann, "bob", "word before")
	awaitIndex(t, s)
	for range 1100 {
		testenv.Must(t, s.Call(t.Context(), "ann", "message.send", M{"to": "bob", "text": "filler"}, nil))
	}
	testenv.Eventually(t, "a trim", func() bool { return logHead().Floor > 0 })
	send(ann, "bob", "word after")
	awaitIndex(t, s)
	expectFound(t, bob, path("word"), "word after", "word before")
}
