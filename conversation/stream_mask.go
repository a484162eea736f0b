package conversation

import (
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
)

// The filters judge a chunk together with the end of the text before it, so each costs the same however long the
// stream is. A word that they mask may have begun there.

// recentRows are enough for the longest word of a filter.
const recentRows = 2

// olderRows counts the rows before the recent ones.
func (state streamState) olderRows() uint64 { return max(state.rows(), recentRows) - recentRows }

// recentText returns the end of a streamed message's text.
func recentText(s timeline.Source, c conv.Conv, first conv.Stored) string {
	state := streamStateOf(s, c, first.Seq)
	text := state.textAfter(s, c, first.Seq, state.olderRows())
	if state.rows() < recentRows {
		return parseMessage(s, first).Text + text
	}
	return text
}

// maskStreamed replaces the last n characters of a streamed message with stars, and returns the message as it is
// then stored. The version stays, since it counts the chunks. The caller stores the state.
func maskStreamed(tx *timeline.Tx, c conv.Conv, first conv.Stored, state *streamState, n int) conv.Stored {
	maskEnd := func(text string) string {
		runes := []rune(text)
		masked := min(n, len(runes))
		n -= masked
		return string(runes[:len(runes)-masked]) + strings.Repeat("*", masked)
	}
	state.tail = maskEnd(state.tail)
	for row := state.rows(); row > state.olderRows() && n > 0; row-- {
		key := chunkKey(c, first.Seq, row)
		tx.Put(key, []byte(maskEnd(string(tx.Get(key)))))
	}
	if n > 0 && state.rows() < recentRows {
		m := parseMessage(tx, first)
		m.Text = maskEnd(m.Text)
		first.JSON = timeline.EncodeJSON(tx, m)
		c.PutMessage(tx, first)
	}
	return first
}
