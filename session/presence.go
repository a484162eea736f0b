package session

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/relation"
)

// Who is online is never stored, so no crash can leave it behind. Only last_seen is: when a user comes,
// when they go, and now and then in between, for the case that their node dies. It is stored before other
// nodes hear that the user has gone.

const (
	seenEvery       = 10 * time.Minute
	seenTimeout     = 3 * time.Second
	seenPerCommand  = 256
	announcingPause = 20 * time.Millisecond // lets a crowd's comings and goings share commits
)

func lastSeenKey(user string) timeline.Key { return account.Owner(user).Key("last-seen") }

func lastSeen(s timeline.Source, user string) api.Time {
	record := codec.Reader(s.Get(lastSeenKey(user)))
	return api.Time(record.Uint())
}

// Presence says whether a user is connected, and when they last were. It is zero where it may not be seen.
type Presence struct {
	Online   bool     `json:"online" doc:"False for a caller who may not see this user's presence."`
	LastSeen api.Time `json:"last_seen"`
}

// Presences returns what viewer may see of each user. The admin, whose name is empty, sees all.
func (s *Service) Presences(ctx context.Context, viewer string, users []string) ([]Presence, error) {
	seen, err := s.readPresence(ctx, viewer, users)
	presences := make([]Presence, len(users))
	for i, user := range users {
		presences[i] = seen.visible[user]
	}
	return presences, err
}

type presenceRead struct {
	visible  map[string]Presence
	complete bool // every node was heard from
}

func (s *Service) readPresence(ctx context.Context, viewer string, users []string) (presenceRead, error) {
	found, complete := s.locate(ctx, users)
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (presenceRead, error) {
		var keys []timeline.Key
		for _, user := range users {
			keys = append(keys, lastSeenKey(user), relation.Key(viewer, user), account.Key(user))
		}
		v.Prefetch(append(keys, account.Key(viewer))...)
		seen := presenceRead{map[string]Presence{}, complete}
		for i, user := range users {
			switch {
			case viewer != "" && viewer != user && (!relation.Get(v, viewer, user).SeesPresence() || !s.options.Reach.Meet(v, viewer, user)):
			case found[i].connections > 0:
				seen.visible[user] = Presence{true, api.TimeOf(time.Now())}
			default:
				seen.visible[user] = Presence{false, max(found[i].left, lastSeen(v, user))}
			}
		}
		return seen, nil
	})
}

// Start announces users' comings and goings until stop, which must follow the last Detach and precede
// the end of the writers.
func (s *Service) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	s.tasks.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-s.anyChanged:
			case <-ctx.Done():
			}
			s.announce()
			clock.Sleep(ctx, announcingPause)
		}
		s.announce()
	})
	s.tasks.Go(func() {
		for clock.Sleep(ctx, seenEvery) {
			s.mu.Lock()
			everyone := slices.Collect(maps.Keys(s.devices))
			s.mu.Unlock()
			s.storeSeen(ctx, s.seenHere(everyone))
		}
	})
	return func() { cancel(); s.tasks.Wait() }
}

func (s *Service) announce() {
	s.mu.Lock()
	users := slices.Collect(maps.Keys(s.changed))
	s.changed = map[string]struct{}{}
	s.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), seenTimeout)
	defer cancel()
	s.storeSeen(ctx, s.seenHere(users))

	s.mu.Lock()
	for _, user := range users {
		if _, again := s.changed[user]; !again && s.devices[user].connections == 0 {
			delete(s.devices, user)
			s.options.Roster.Set(user, 0)
		}
	}
	s.mu.Unlock()
	s.options.Roster.Flush(context.Background())
	for _, user := range users {
		s.options.DB.Hub().Publish(bus.Message{Topic: account.PresenceTopic(user), Kind: bus.Event})
	}
}

type seenAt struct {
	User string   `json:"user"`
	At   api.Time `json:"at"`
}

func (s *Service) seenHere(users []string) (all []seenAt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := api.TimeOf(time.Now())
	for _, user := range users {
		if d := s.devices[user]; d.connections > 0 {
			all = append(all, seenAt{user, now})
		} else {
			all = append(all, seenAt{user, d.left})
		}
	}
	return all
}

// storeSeen does not retry: presence must go on while the store is away.
func (s *Service) storeSeen(ctx context.Context, all []seenAt) {
	byShard := map[int][]seenAt{}
	for _, seen := range all {
		shard := account.Slot(seen.User).Shard(s.options.DB.Shards())
		byShard[shard] = append(byShard[shard], seen)
	}
	var commands errgroup.Group
	commands.SetLimit(32)
	for _, inShard := range byShard {
		for some := range slices.Chunk(inShard, seenPerCommand) {
			commands.Go(func() error { _, err := s.markSeen.Do(ctx, &some); return err })
		}
	}
	if err := commands.Wait(); err != nil {
		s.options.DB.Log().Info("some users keep an earlier last_seen", zap.Error(err))
	}
}

func planSeen(all *[]seenAt) timeline.Plan {
	return timeline.Plan{Slot: account.Slot((*all)[0].User), Lane: timeline.Live, Weight: len(*all)}
}

func putSeen(tx *timeline.Tx, all *[]seenAt) (api.Empty, error) {
	for _, seen := range *all {
		if seen.At > lastSeen(tx, seen.User) && !account.IsErased(tx, seen.User) {
			tx.Put(lastSeenKey(seen.User), codec.New(8).Uint(uint64(seen.At)))
		}
	}
	return api.Empty{}, nil
}

// Personal returns what sessions keep of a user. The profile exports it.
func (s *Service) Personal() []personal.Part {
	return []personal.Part{{Name: "presence", Clear: func(tx *timeline.Tx, user string) { tx.Delete(lastSeenKey(user)) }}}
}
