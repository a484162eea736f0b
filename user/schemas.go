package user

import "github.com/imserver/imserver/gateway/api"

// This file has what the OpenAPI document needs to know of types, besides their tags.

func (profile) Schema() api.Schema     { return api.Schema{Name: "User"} }
func (otherUser) Schema() api.Schema   { return api.Schema{Name: "UserRef"} }
func (friendship) Schema() api.Schema  { return api.Schema{Name: "Friend"} }
func (followsPage) Schema() api.Schema { return api.Schema{Name: "FollowPage"} }

func (adminProfile) Schema() api.Schema {
	return api.Schema{Name: "Account", Doc: "A user as the admin sees them."}
}
