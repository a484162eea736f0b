package operations

import (
	"time"

	. "github.com/imserver/imserver/test/servertest"
)

// writePolls has one poll stay, one be recalled and one go with its author, each with votes.
func (w *world) writePolls() {
	details, conv := w.found("channel.create", "ann", "ben", "eve")
	for i, author := range []string{"ann", "ann", "eve"} {
		p := w.piece("a poll", author, details.in)
		at := w.address(w.do(author, "message.send", conv, M{"poll": M{"options": []string{p.mark(), p.mark()}}}))
		w.do("ben", "vote.put", at, M{"options": []int{0}})
		w.do("eve", "vote.put", at, M{"options": []int{1}})
		w.do(author, "poll.close", at)
		if i == 1 {
			w.end(author, "message.recall", at, p)
		}
	}
}

// writeScheduled has one scheduled message be removed, and one go with its author.
func (w *world) writeScheduled() {
	for _, user := range []string{"ann", "eve"} {
		p := w.piece("a scheduled message", user, "")
		made := w.do(user, "scheduled.create", p.content(), M{"to": "ben", "client_id": p.mark(), "send_at": time.Now().Add(time.Hour)})
		if user == "ann" {
			w.end(user, "scheduled.remove", M{"id": made.At("id").Str()}, p)
		}
	}
}
