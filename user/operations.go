package user

import "github.com/imserver/imserver/gateway/api"

// Operations returns the rows of the gateway's table.
func (p *Profiles) Operations() []api.Operation {
	return api.Group("users",
		api.Op("user.get", "GET /v1/users/{user}", p.get).Names(api.Sees, "user").Doc("Get a user."),
		api.Op("user.list", "GET /v1/users", p.list).Names(api.Lists, "id").Doc("Get several users. Without a limit it serves all of them."),
		api.Op("user.search", "GET /v1/directory/users", p.searchDirectory).NamesNobody().
			Doc("List one's teammates, or the discoverable users of the pool. A page may be short, even empty, and still have more after it."),
		api.Op("user.me", "GET /v1/me", p.me).NamesNobody().Doc("Get one's own profile, with teams and privacy."),
		api.Op("user.update", "PATCH /v1/me", p.update).NamesNobody().Texts("name").
			Shows("user.get", "user.list", "user.me").Doc("Change one's own profile."),
		api.Admin("GET /v1/admin/users", p.find).ID("admin.user.list").
			Doc("List all users, or those whose ID or name starts with `q`. Matches by ID come first."),
		api.Admin("GET /v1/admin/teams", p.listTeams).ID("admin.team.list").Doc("List the teams that have users, by name."),
		api.Admin("GET /v1/admin/users/{user}", p.getAsAdmin).ID("admin.user.get").Doc("Get a user's account."),
		api.Admin("PUT /v1/admin/users/{user}", p.put).ID("admin.user.put").
			Doc("Create or change a user. A ban closes the user's connections. It alone makes an erased user's ID again, and is a conflict until their job is done."),
		api.Admin("POST /v1/admin/users/{user}/revoke", p.serveRevoke).ID("admin.user.revoke").
			Doc("Refuse every token issued so far, and close the user's connections."),
	)
}

// Operations returns the rows of the gateway's table.
func (r *Relations) Operations() []api.Operation {
	return api.Group("users",
		api.Op("follow.add", "PUT /v1/users/{user}/follow", r.follow).Names(api.Sees, "user").Doc("Follow a user, or ask to if their account is private."),
		api.Op("follow.remove", "DELETE /v1/users/{user}/follow", r.changing(unfollow)).Names(api.Knows, "user").Doc("Stop following a user, or withdraw a request to."),
		api.Op("follower.list", "GET /v1/users/{user}/followers", r.listFollowers).Names(api.Sees, "user").Doc("List a user's followers, or the caller's follow requests."),
		api.Op("follower.put", "PUT /v1/followers/{user}", r.changing(acceptFollower)).Names(api.Sees, "user").Doc("Accept a follow request."),
		api.Op("follower.remove", "DELETE /v1/followers/{user}", r.changing(removeFollower)).Names(api.Knows, "user").
			Doc("Decline a follow request, or remove a follower."),
		api.Op("following.list", "GET /v1/users/{user}/following", r.listFollowing).Names(api.Sees, "user").Doc("List whom a user follows."),
		api.Op("friend.add", "PUT /v1/friends/{user}", r.changingFriend(befriend)).Names(api.Sees, "user").Doc("Ask for a friendship, or accept one."),
		api.Op("friend.remove", "DELETE /v1/friends/{user}", r.changingFriend(unfriend)).Names(api.Knows, "user").Doc("End a friendship or a request."),
		api.Op("friend.list", "GET /v1/friends", r.listFriends).NamesNobody().Doc("List friends and open requests."),
		api.Op("block.add", "PUT /v1/blocks/{user}", r.changing(block)).Names(api.Knows, "user").
			Doc("Block a user. It works both ways, and ends follows and friendship."),
		api.Op("block.remove", "DELETE /v1/blocks/{user}", r.changing(unblock)).Names(api.Knows, "user").Doc("Lift a block."),
		api.Op("block.list", "GET /v1/blocks", r.listBlocks).NamesNobody().Shows("user.get").In("users").
			Doc("List whom the caller has blocked."),
	)
}
