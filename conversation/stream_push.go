package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// The writer pushes a chunk to a few users, or to a channel's one topic. A large roster would hold it up, so there
// the request pushes the chunk itself after the commit, to those who are connected, and is answered after that.

// planPush decides who pushes a chunk. If the writer does, it is given those who have left the conversation's team
// and are yet to be evicted, whom it cannot tell for itself.
func (ss *streams) planPush(ctx context.Context, in *appendCommand) error {
	c := in.Conv
	if c.Kind == conv.Direct || membership.IsCrowd(c) {
		return nil
	}
	_, err := timeline.Read(ctx, ss.service.options.DB, func(v *timeline.View) (api.Empty, error) {
		v.Prefetch(c.SettingsKey(), membership.RosterKey(c))
		if in.PushedByCaller = deliveryOf(c).isLarge(v, c); !in.PushedByCaller {
			in.Outsiders = ss.service.outsiders(v, c.Team(v), true, membership.Roster(v, c))
		}
		return api.Empty{}, nil
	})
	return err
}

// thenPush follows the command of a chunk. Each push waits for the message's one before, so they keep their order.
func (ss *streams) thenPush(text string, write api.Pending) api.Pending {
	return func(ctx context.Context, done func(any, error)) {
		write(ctx, func(answer any, err error) {
			added, _ := answer.(appended)
			if err != nil || added.Duplicate {
				done(answer, err)
				return
			}
			pushed := make(chan struct{})
			earlier, mustWait := ss.lastPush.Swap(added.MessageRef, pushed)
			go func() {
				if mustWait {
					<-earlier.(chan struct{})
				}
				_ = ss.push(ctx, partData{added.MessageRef, added.Part, text}) // the chunk is stored, and a client reads past a gap
				ss.lastPush.CompareAndDelete(added.MessageRef, pushed)
				close(pushed)
				done(answer, nil)
			}()
		})
	}
}

func (ss *streams) push(ctx context.Context, chunk partData) error {
	s, c := ss.service, chunk.Conv
	told, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		if m := c.Messages().Event(v, chunk.Seq).Value; !m.Is(conv.IsStreaming) && parseMessage(v, m).Recalled {
			return nil, nil
		}
		return timeline.Filter(v, s.connected(ctx, membership.Roster(v, c)), func(user string) bool {
			return membership.Actor{Conv: c, User: user}.MaySee(v, chunk.Seq)
		}), nil
	})
	if err != nil {
		return err
	}
	return publishHint(ctx, s, partPush, chunk, told)
}
