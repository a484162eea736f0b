package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// directory lists every group and channel, for the backend. Format 1 has no such list, so the first request
// for it has the groups gathered from their members' entries.
type directory struct {
	db     *timeline.DB
	note   *timeline.Fanout
	gather *timeline.Job[gathering]
	begin  *timeline.Command[api.Empty, api.Empty]
}

var listingKind = timeline.Kind[string]{
	Name: "listings", Author: timeline.Nobody[string], Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func directoryOwner() timeline.Owner { return timeline.NewOwner("conversations") }

// gatheredKey is empty while the groups are being gathered, and has a value once they all are.
func gatheredKey() timeline.Key { return directoryOwner().Key("gathered") }

func newDirectory(db *timeline.DB) *directory {
	timeline.Declare(db, listingKind)
	d := &directory{db: db}
	d.note = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "conversation.list", Lane: timeline.Feed, Owner: func(string) timeline.Owner { return directoryOwner() },
		Land: func(tx *timeline.Tx, name string, _, _ []byte) { listOnce(tx, name) },
	})
	d.gather = timeline.NewJob(db, "conversation.gather", timeline.Bulk, d.gatherSome)
	d.begin = timeline.Define(db, "conversation.gather", func(*api.Empty) timeline.Plan { return timeline.Plan{Slot: directoryOwner().Slot()} },
		func(tx *timeline.Tx, _ *api.Empty) (api.Empty, error) {
			if tx.Get(gatheredKey()) == nil {
				tx.Put(gatheredKey(), nil)
				d.gather.Start(tx, directoryOwner().Slot(), gathering{})
			}
			return api.Empty{}, nil
		})
	return d
}

func listOnce(tx *timeline.Tx, name string) {
	if key := directoryOwner().Lookup(name); tx.Get(key) == nil {
		tx.Put(key, nil)
		listingKind.Of(directoryOwner()).Append(tx, name)
	}
}

func (d *directory) add(tx *timeline.Tx, c conv) {
	if c.kind == channel {
		tx.Put(channelsIn(c.owner.Slot()).Key(c.name), nil)
	}
	d.note.Send(tx, []string{c.name}, nil, nil)
}

// gathering is the job's place among the users.
type gathering struct {
	Slot  timeline.Slot `json:"slot"`
	After string        `json:"after,omitzero"`
}

// gatherReads is about how many scans one turn makes.
const gatherReads = 256

func (d *directory) gatherSome(ctx context.Context, at gathering) (timeline.Slice, error) {
	names, err := timeline.Read(ctx, d.db, func(v *timeline.View) (names []string, _ error) {
		for reads := 0; reads < gatherReads && len(names) < gatherReads && at.Slot < timeline.Slots; reads++ {
			users := v.Scan(account.Directory(at.Slot).Prefix("", 1).After(at.After))
			if len(users) == 0 {
				at = gathering{Slot: at.Slot + 1}
				continue
			}
			at.After = users[0].Row
			for row := range timeline.All(v, account.Owner(at.After).Home().Prefix(entryPrefix+string(group), entriesPerScan)) {
				names = append(names, row.Row[len(entryPrefix):])
			}
		}
		return distinct(names), nil
	})
	return timeline.Slice{Weight: len(names), Commit: func(tx *timeline.Tx) error {
		for _, name := range names {
			listOnce(tx, name)
		}
		if at.Slot < timeline.Slots {
			d.gather.Start(tx, directoryOwner().Slot(), at)
		} else {
			tx.Put(gatheredKey(), []byte("all"))
		}
		return nil
	}}, err
}

// gatherPatience is how long a request waits for the groups to be gathered.
const gatherPatience = 20 * time.Second

func (d *directory) awaitGathered(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, gatherPatience)
	defer cancel()
	for {
		found, err := d.db.Get(ctx, gatheredKey())
		if err == nil && found[0] == nil {
			_, err = d.begin.Do(ctx, &api.Empty{})
		}
		if ctx.Err() == nil && (err != nil || len(found[0]) > 0) {
			return err
		}
		if !clock.Sleep(ctx, 20*time.Millisecond) {
			return problem.Unavailable.Errorf("the list of groups is being made, which happens once; ask again shortly")
		}
	}
}

type directoryRequest struct {
	User string `json:"user" is:"user" doc:"List this user's conversations, as they see them, in place of all groups and channels."`
	listRequest
}

func (s *Service) listAll(ctx context.Context, r *directoryRequest) (list api.List[*view], _ error) {
	if r.User != "" {
		if err := s.options.Accounts.Require(ctx, "user", r.User); err != nil {
			return list, err
		}
		own, err := s.listConversations(ctx, api.Caller{User: r.User}, &r.listRequest)
		return own.List, err
	}
	if err := s.directory.awaitGathered(ctx); err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[*view], error) {
		list, err := api.Events(v, api.CursorsOf[uint64]("listings"), r.Page, listingKind.Of(directoryOwner()), api.NewestFirst,
			func(e timeline.Event[string]) (*view, int) {
				if e.Empty {
					return nil, 0
				}
				return actor{storedConv(v, e.Value), backend}.listedView(v)
			})
		list.Users = profilesIn(v, list.Items)
		return list, err
	})
}
