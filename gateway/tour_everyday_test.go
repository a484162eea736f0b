package gateway_test

import (
	"encoding/json"
	"time"

	"github.com/imserver/imserver/client"
)

var _ = addTour("everyday", func(r *tour) {
	ctx := r.ctx
	group := must(r.ann.CreateGroup(ctx, client.GroupDraft{Members: []string{ben}, Settings: client.Settings{MentionAll: "members"}})).Conv
	sent := must(r.ben.Send(ctx, client.Draft{Conv: group, Text: "https://example.com", MentionAll: true}))
	r.want("1", len(must(r.ann.Messages(ctx, group, client.MessageQuery{Has: "link"})).Items))
	own := must(r.ann.EditConversation(ctx, group, client.ConversationEdit{Notify: new("none"), Draft: new("so"), SnoozedUntil: new(time.Now().Add(time.Hour))}))
	r.want("true none so false", own.Mentioned, own.Notify, own.Draft, own.SnoozedUntil.IsZero())
	ok(r.ann.MarkRead(ctx, group, sent.Seq))
	r.want(ann, must(r.ben.ReceiptList(ctx, client.ReceiptListRequest{Conv: group, Seq: sent.Seq})).Items[0].User)
	ok(r.ann.ConversationSignal(ctx, client.ConversationSignalRequest{Conv: group, Custom: json.RawMessage(custom)}))

	thread := must(r.ben.Send(ctx, client.Draft{Conv: group, Thread: sent.Seq, Text: "reply"})).Conv
	r.want("true", must(r.ann.ThreadFollow(ctx, client.ThreadFollowRequest{Conv: thread})).Following)
	r.want("false", must(r.ann.ThreadUnfollow(ctx, client.ThreadUnfollowRequest{Conv: thread})).Following)
})
