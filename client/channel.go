package client

import (
	"context"
	"errors"
	"strings"
)

// A ChannelUpdate is what a [Conn] has to tell of one channel.
type ChannelUpdate struct {
	Conv string
	// Events are the channel's next ones in order, with no gap and no repeat. There are
	// none in an update that only tells where the Conn starts.
	Events []Event
	// Cursor is for ConnectWithChannels next time. Store it once Events are handled.
	Cursor string
	// Reset says that events were dropped by retention or replaced by a restore.
	// Discard what is cached of the channel and list again.
	Reset bool
}

func isChannel(conv string) bool { return strings.HasPrefix(conv, "channel:") }

// ConnectWithChannels is [Client.Connect], and follows each of the user's channels from the
// start: after its cursor in channels, which is by conversation and may be nil, or else from
// the present. It lists the user's conversations to find them.
func (c *Client) ConnectWithChannels(ctx context.Context, cursor string, channels map[string]string) (*Conn, error) {
	conn, err := c.connect(ctx, cursor, channels)
	if err != nil {
		return nil, err
	}
	for _, list := range []conversationLister{conn.Conversations, conn.ArchivedConversations} {
		if err := conn.findChannels(ctx, list, channels); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

type conversationLister func(context.Context, Paging) (ConversationPage, error)

// findChannels starts to follow the listed channels that have no cursor yet.
func (c *Conn) findChannels(ctx context.Context, list conversationLister, cursors map[string]string) error {
	for paging := (Paging{Limit: 500}); ; {
		page, err := list(ctx, paging)
		if err != nil {
			return err
		}
		for _, listed := range page.Items {
			if !isChannel(listed.Conv) || cursors[listed.Conv] != "" {
				continue
			}
			present, err := c.SyncChannel(ctx, listed.Conv, Paging{Cursor: "now"}, 0)
			if err == nil {
				c.channels.hold(listed.Conv, present)
			} else if !notMember(err) {
				return err
			}
		}
		if !page.HasMore {
			return nil
		}
		paging.Cursor = page.NextCursor
	}
}

// notMember reports whether err says that the user is not, or no longer, in the channel.
func notMember(err error) bool { return errors.Is(err, ErrForbidden) || errors.Is(err, ErrNotFound) }
