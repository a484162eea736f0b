package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// The directory lists every group and channel, for the backend.

var listingKind = timeline.Kind[string]{
	Name: "listings", Author: timeline.Nobody[string], Layout: &timeline.Layout[string]{Encode: codec.Encode[string], Decode: codec.Decode[string]},
}

func directoryOwner() timeline.Owner { return timeline.NewOwner("conversations") }

// newDirectory returns the fan-out that lists each of its targets, which are conversations' names, once.
func newDirectory(db *timeline.DB) *timeline.Fanout {
	timeline.Declare(db, listingKind)
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "conversation.list", Lane: timeline.Feed, Owner: func(string) timeline.Owner { return directoryOwner() },
		Land: func(tx *timeline.Tx, name string, _, _ []byte) {
			if key := directoryOwner().Lookup(name); tx.Get(key) == nil {
				tx.Put(key, nil)
				listingKind.Of(directoryOwner()).Append(tx, name)
			}
		},
	})
}

func (s *Service) addToDirectory(tx *timeline.Tx, c conv.Conv) {
	s.directory.Send(tx, []string{c.Name}, nil, nil)
}

// Rebuild returns the step that puts each group in the directory. It is called before the DB starts.
func (s *Service) Rebuild() timeline.Visitor {
	isGroup := func(key timeline.Key, _ []byte) bool {
		c, isConv := conv.OwnerOf(key)
		return isConv && c.Kind == conv.Group && key == c.DetailsKey()
	}
	return timeline.Derive(s.options.DB, "conversation.relist", isGroup, func(tx *timeline.Tx, key timeline.Key, _ []byte) {
		s.addToDirectory(tx, conv.ParseStored(tx, key.Partition.Owner().Name()))
	})
}

// rebuildPatience is how long a request waits for the directory to be complete.
const rebuildPatience = 20 * time.Second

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
	complete, err := s.options.DB.AwaitRebuilt(ctx, rebuildPatience)
	if err != nil {
		return list, err
	}
	if !complete {
		return list, problem.Unavailable.Errorf("the list of groups is being made, which happens once; ask again shortly")
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[*view], error) {
		list, err := api.Events(v, api.CursorsOf[uint64]("listings"), r.Page, listingKind.Of(directoryOwner()), api.NewestFirst,
			func(e timeline.Event[string]) (*view, int) {
				if e.Empty {
					return nil, 0
				}
				return listedView(v, membership.Actor{Conv: conv.ParseStored(v, e.Value), User: conv.Backend})
			})
		list.Users = profilesIn(v, list.Items)
		return list, err
	})
}
