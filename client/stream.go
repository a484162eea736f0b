package client

import (
	"context"
	"errors"
	"iter"
	"time"
)

// partInterval is the least time between two parts, since a model yields faster than a user may write.
const partInterval = 50 * time.Millisecond

// Stream sends a message whose text grows as chunks yields, and returns the whole. If chunks yields an error,
// the message ends as Interrupted, and Stream returns that error.
//
// With the ClientID of an earlier call, a finished message is returned as it is, and chunks is not read.
// The text of an unfinished one is replaced, once chunks has ended.
func (c *Client) Stream(ctx context.Context, draft Draft, chunks iter.Seq2[string, error]) (Message, error) {
	draft.Streaming = true
	m, err := c.Send(ctx, draft)
	switch {
	case err == nil && (m.Parts > 0 || m.Interrupted):
		return c.replace(ctx, m, draft.Text, chunks)
	case err != nil || !m.Streaming:
		return m, err
	}
	part := Part{Conv: m.Conv, Seq: m.Seq, Part: 1}
	var failure error
	var sent time.Time
	for chunk, err := range chunks {
		if failure = err; err != nil {
			break
		}
		if part.Text += chunk; part.Text != "" && time.Since(sent) >= partInterval {
			if _, err := c.Append(ctx, part); err != nil {
				return m, err
			}
			part.Part, part.Text, sent = part.Part+1, "", time.Now()
		}
	}
	part.Done, part.Interrupted = true, failure != nil
	if _, err := c.Append(ctx, part); err != nil || failure != nil {
		return m, errors.Join(failure, err)
	}
	return c.Message(ctx, m.Conv, m.Seq)
}

func (c *Client) replace(ctx context.Context, m Message, text string, chunks iter.Seq2[string, error]) (Message, error) {
	if m.Streaming {
		if _, err := c.Append(ctx, Part{Conv: m.Conv, Seq: m.Seq, Part: int(m.Parts) + 1, Done: true, Interrupted: true}); err != nil {
			return m, err
		}
	}
	for chunk, err := range chunks {
		if err != nil {
			return m, err
		}
		text += chunk
	}
	return c.EditMessage(ctx, m.Conv, m.Seq, MessageEdit{Text: &text})
}
