package gateway_test

import (
	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

var _ = addTour("teams", func(r *tour) {
	ctx := r.ctx
	r.want("[red]", must(r.admin.PutUser(ctx, ann, client.UserEdit{Teams: []string{"red"}})).Teams)
	must(r.admin.Token(ctx, client.AdminTokenRequest{User: cat, Teams: []string{"red"}}))
	must(r.ann.EditProfile(ctx, client.ProfileEdit{Privacy: &client.PrivacyEditInput{Messages: new("request")}}))
	me := must(r.ann.UserMe(ctx, client.UserMeRequest{}))
	r.want("[red] request", me.Teams, me.Privacy.Messages)
	r.want("2", len(must(r.ann.UserSearch(ctx, client.UserSearchRequest{Team: "red"})).Items))
	r.want("2", len(must(r.admin.UserList(ctx, client.AdminUserListRequest{Team: "red"})).Items))
	r.want("[{red 2}]", must(r.admin.TeamList(ctx, client.AdminTeamListRequest{})).Items)
	r.want("true", must(r.admin.ReturnToPool(ctx, cat)).Teams == nil)

	job := must(r.admin.TeamDelete(ctx, client.AdminTeamDeleteRequest{Team: "red"}))
	r.want("team_deletion red", job.Kind, job.Team)
	testenv.Eventually(r.t, "the deletion", func() bool { return must(r.admin.Job(ctx, job.ID)).State == "done" })
	teams := must(r.ann.UserMe(ctx, client.UserMeRequest{})).Teams
	r.want("0 false", len(teams), teams == nil)
})
