package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
)

// ReviewExpiry is shown each row of the store. It sets the timers of conversations that were written while
// the server had another retention.
func (s *Service) ReviewExpiry(key timeline.Key, _ []byte) func(context.Context) error {
	if _, isHead := conv.MessageKind.HeadAt(key); !isHead {
		return nil
	}
	c, isConv := conv.OwnerOf(key)
	if !isConv {
		return nil
	}
	return func(ctx context.Context) error { return s.sweeper.EnsureTimer(ctx, c) }
}

func (s *Service) eraseExpired(tx *timeline.Tx, c conv.Conv, m conv.Stored) {
	s.endMessage(tx, c, parseMessage(tx, m), byExpiry)
}

// afterExpiry follows the dropping of some messages, the last of which is given.
func (s *Service) afterExpiry(tx *timeline.Tx, c conv.Conv, last uint64) {
	if c.Kind == conv.Thread { // whose unread count no list keeps
		s.endIfEmptyOrphan(tx, c)
	} else {
		deliveryOf(c).expired(s, tx, c, last)
	}
}

// isGone reports whether a message has expired or has gone with its conversation.
func isGone(s timeline.Source, c conv.Conv, seq uint64) bool {
	return seq <= c.Settings(s).Erased || expiry.HasExpired(s, c, seq) || c.Kind == conv.Thread && !membership.Exists(s, c)
}

// gapsIn returns the holes that expiry has left among an owner's messages.
func gapsIn(s timeline.Source, owner timeline.Owner) timeline.Spans {
	return expiry.Dropped(s, conv.Conv{Owner: owner})
}
