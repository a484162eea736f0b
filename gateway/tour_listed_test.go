package gateway_test

import (
	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

var _ = addTour("listed", func(r *tour) {
	made := must(r.ann.CreateGroup(r.ctx, client.GroupDraft{Name: "Open Garden", Settings: client.Settings{Listed: new(true)}}))
	testenv.Eventually(r.t, "the directory", func() bool {
		return len(must(r.ben.ConversationSearch(r.ctx, client.ConversationSearchRequest{Q: "gard"})).Items) == 1
	})
	r.want(ann, must(r.ann.MemberList(r.ctx, client.MemberListRequest{Conv: made.Conv, Q: ann})).Items[0].User)
})
