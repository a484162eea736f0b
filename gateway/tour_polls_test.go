package gateway_test

import (
	"time"

	"github.com/imserver/imserver/client"
)

var _ = addTour("polls", func(r *tour) {
	poll := &client.NewPollInput{Options: []string{"tea", "coffee"}}
	sent := must(r.ann.Send(r.ctx, client.Draft{To: ben, Text: "Which?", Poll: poll}))
	r.want("[1]", must(r.ben.VotePut(r.ctx, client.VotePutRequest{Conv: sent.Conv, Seq: sent.Seq, Options: []int64{1}})).Poll.Mine)
	r.want(ben, must(r.ann.VoteList(r.ctx, client.VoteListRequest{Conv: sent.Conv, Seq: sent.Seq})).Items[0].User)
	r.want("true", must(r.ann.PollClose(r.ctx, client.PollCloseRequest{Conv: sent.Conv, Seq: sent.Seq})).Poll.Closed)

	later := must(r.ann.ScheduledCreate(r.ctx, client.ScheduledCreateRequest{To: ben, Poll: poll, SendAt: time.Now().Add(time.Hour)}))
	r.want(later.ID, must(r.ann.ScheduledList(r.ctx, client.ScheduledListRequest{})).Items[0].ID)
	ok(r.ann.ScheduledRemove(r.ctx, client.ScheduledRemoveRequest{ID: later.ID}))
})
