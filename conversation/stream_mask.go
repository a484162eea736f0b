package conversation

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
)

// The filters judge a chunk together with the last few before it, so each costs the same however long the stream
// is. A word that they mask may have begun in those.

// recentChunks is enough for the longest word of a filter, sent a character at a time.
const recentChunks = 128

// lastChunks returns the recent ones, the newest first.
func lastChunks(s timeline.Source, c conv.Conv, seq uint64) []timeline.Row {
	rows := streamPartition(c, seq).Prefix(chunkPrefix, recentChunks)
	rows.Reverse = true
	return s.Scan(rows)
}

// recentText returns the end of a streamed message's text.
func recentText(s timeline.Source, c conv.Conv, first conv.Stored) string {
	var text strings.Builder
	chunks := lastChunks(s, c, first.Seq)
	if len(chunks) < recentChunks {
		text.WriteString(parseMessage(s, first).Text)
	}
	for _, chunk := range slices.Backward(chunks) {
		text.Write(chunk.Value)
	}
	return text.String()
}

// maskStreamed replaces the last n characters of a streamed message with stars, and returns the message as it is
// then stored. The version stays, since it counts the chunks.
func maskStreamed(tx *timeline.Tx, c conv.Conv, first conv.Stored, n int) conv.Stored {
	maskEnd := func(text string) string {
		runes := []rune(text)
		masked := min(n, len(runes))
		n -= masked
		return string(runes[:len(runes)-masked]) + strings.Repeat("*", masked)
	}
	chunks := lastChunks(tx, c, first.Seq)
	for _, chunk := range chunks {
		if n > 0 {
			tx.Put(streamPartition(c, first.Seq).Key(chunk.Row), []byte(maskEnd(string(chunk.Value))))
		}
	}
	if n > 0 && len(chunks) < recentChunks {
		m := parseMessage(tx, first)
		m.Text = maskEnd(m.Text)
		first.JSON = timeline.EncodeJSON(tx, m)
		c.PutMessage(tx, first)
	}
	return first
}
