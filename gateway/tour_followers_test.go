package gateway_test

import "github.com/imserver/imserver/client"

var _ = addTour("followers", func(r *tour) {
	must(r.ann.EditProfile(r.ctx, client.ProfileEdit{Privacy: &client.PrivacyEditInput{Follows: new("request")}}))
	r.want("requested", must(r.ben.FollowAdd(r.ctx, client.FollowAddRequest{User: ann})).State)
	r.want(ben, must(r.ann.FollowerList(r.ctx, client.FollowerListRequest{User: ann, State: "requested"})).Items[0].User)
	ok(r.ann.FollowerPut(r.ctx, client.FollowerPutRequest{User: ben}))
	r.want("1", must(r.ann.Followers(r.ctx, ann, client.Paging{})).Total)
	ok(r.ann.FollowerRemove(r.ctx, client.FollowerRemoveRequest{User: ben}))
})
