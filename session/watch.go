package session

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

const (
	maxWatched = 500 // as in the tag of watchRequest
	// maxPresenceReads bounds the watchers that read the store at once.
	maxPresenceReads = 32
	// While a node's counts are missing, as just after Redis was flushed, a watcher reads this many times,
	// a second apart, before it believes that someone has gone.
	incompleteReads = 3
)

// watcher is one connection's watched set. A message on the bus only says whom to look at again, so
// permission is checked for every push, and a lost message is made up for like any other.
type watcher struct {
	service    *Service
	viewer     string
	connection api.Connection
	ctx        context.Context
	cancel     context.CancelFunc

	// topics is changed by the connection's reader, and by stop once that has ended.
	topics map[string]bool

	// pushing is held from a read of presence until its result is queued, so that an older state never follows a newer.
	pushing sync.Mutex
	told    map[string]Presence

	mu         sync.Mutex
	stale      map[string]bool
	allStale   bool
	refreshing bool
}

type watchRequest struct {
	Users []string `json:"users" is:"user,max=500"`
}

type userPresence struct {
	User string `json:"user" is:"user"`
	Presence
}

const presencePush api.Push[userPresence] = "presence"

type watchResponse struct {
	Items []userPresence `json:"items"`
}

func (s *Service) watch(ctx context.Context, c api.Caller, r *watchRequest) (api.Pending, error) {
	w := s.watcherOf(c)
	w.pushing.Lock()
	response, err := w.replace(ctx, r.Users)
	return func(_ context.Context, reply func(any, error)) {
		defer w.pushing.Unlock()
		reply(response, err)
	}, nil
}

func (s *Service) watcherOf(c api.Caller) *watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watchers[c.Connection]
	if w == nil {
		w = &watcher{service: s, viewer: c.User, connection: c.Connection, stale: map[string]bool{}}
		w.ctx, w.cancel = context.WithCancel(context.Background())
		s.watchers[c.Connection] = w
	}
	return w
}

// Refresh makes every watcher on this node look again, after the roster has changed wholesale.
func (s *Service) Refresh() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		w.Missed()
	}
}

// replace runs in the connection's reader, so the last set that was sent is the one that stays.
// The caller holds pushing.
func (w *watcher) replace(ctx context.Context, users []string) (watchResponse, error) {
	w.listen(users)
	seen, err := w.service.readPresence(ctx, w.viewer, users)
	var response watchResponse
	w.told = make(map[string]Presence, len(users))
	for _, user := range users {
		if _, repeated := w.told[user]; !repeated {
			w.told[user], response.Items = seen.visible[user], append(response.Items, userPresence{user, seen.visible[user]})
		}
	}
	return response, err
}

func (w *watcher) listen(users []string) {
	hub, topics := w.service.options.DB.Hub(), map[string]bool{}
	for _, user := range users {
		topics[account.PresenceTopic(user)], topics[relation.SightTopic(w.viewer)], topics[account.TeamsTopic(w.viewer)] = true, true, true
	}
	var subscribing errgroup.Group // each waits for the relay, and those that wait together share a round trip
	subscribing.SetLimit(100)
	for topic := range topics {
		if !w.topics[topic] {
			subscribing.Go(func() error { hub.Subscribe(context.Background(), topic, w); return nil })
		}
	}
	_ = subscribing.Wait() // none fails
	for topic := range w.topics {
		if !topics[topic] {
			hub.Unsubscribe(topic, w)
		}
	}
	w.topics = topics
}

func (w *watcher) stop() {
	w.cancel()
	w.listen(nil)
}

// Receive implements bus.Listener.
func (w *watcher) Receive(m bus.Message) {
	if m.Topic == account.TeamsTopic(w.viewer) {
		w.Missed()
		return
	}
	user, moved := strings.CutPrefix(m.Topic, account.PresenceTopic(""))
	if !moved {
		user = string(m.Data)
	}
	w.markStale(func() {
		if len(w.stale) < maxWatched {
			w.stale[user] = true
		} else {
			w.allStale = true
		}
	})
}

// Missed implements bus.Listener.
func (w *watcher) Missed() { w.markStale(func() { w.allStale = true }) }

func (w *watcher) markStale(mark func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	mark()
	if !w.refreshing {
		w.refreshing = true
		w.service.tasks.Go(w.refresh)
	}
}

func (w *watcher) takeStale() (users map[string]bool, all, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	users, all = w.stale, w.allStale
	w.stale, w.allStale, w.refreshing = map[string]bool{}, false, all || len(users) > 0
	return users, all, w.refreshing
}

func (w *watcher) refresh() {
	for stale, all, more := w.takeStale(); more; stale, all, more = w.takeStale() {
		for attempt := 1; !w.pushChanges(stale, all, attempt <= incompleteReads); attempt++ {
			if !clock.Sleep(w.ctx, time.Second) {
				return
			}
		}
	}
}

// pushChanges pushes each stale presence that has changed, and reports whether none needs another attempt.
// With awaitAllNodes it tells of nobody going offline while a node has not been heard from.
func (w *watcher) pushChanges(stale map[string]bool, all, awaitAllNodes bool) (done bool) {
	w.service.presenceReads <- struct{}{}
	defer func() { <-w.service.presenceReads }()
	w.pushing.Lock()
	defer w.pushing.Unlock()
	users := slices.DeleteFunc(slices.Collect(maps.Keys(w.told)), func(user string) bool { return !all && !stale[user] })
	seen, err := w.service.readPresence(w.ctx, w.viewer, users)
	done = err == nil
	for user, now := range seen.visible {
		switch was := w.told[user]; {
		case was == now, was.Online && now.Online:
		case was.Online && awaitAllNodes && !seen.complete:
			done = false
		default:
			if frame, err := presencePush.Frame(userPresence{user, now}); err == nil && w.connection.Push(frame) {
				w.told[user] = now
			} else {
				done = false
			}
		}
	}
	return done
}
