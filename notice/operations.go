package notice

import (
	"github.com/imserver/imserver/gateway/api"
)

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("notices",
		api.Op("notice.list", "GET /v1/notices", s.lists.list).NamesNobody().Doc("List notices, newest first."),
		api.Op("notice.read", "POST /v1/notices/read", s.lists.read).NamesNobody().Doc("Mark notices as read."),

		api.Raw("POST /v1/admin/tags/{tag}/users", api.ForAdmin, s.tags.edit).ID("admin.tag.update").
			Takes(editParameters{}).Uploads("text/csv", "text/plain", "text/tab-separated-values").Returns(editResult{}).
			Doc("Add users to a tag, or remove them."),
		api.Admin("GET /v1/admin/tags/{tag}/users", s.tags.members).ID("admin.tag.users").Doc("List the users in a tag."),
		api.Admin("GET /v1/admin/tags", s.tags.list).ID("admin.tag.list").Doc("List tags."),
		api.Admin("DELETE /v1/admin/tags/{tag}", s.tags.delete).ID("admin.tag.delete").Doc("Delete a tag."),

		api.Admin("POST /v1/admin/notices", s.broadcasts.create).ID("admin.notice.create").Returns(api.AnyOf{broadcast{}, dryRun{}}).
			Doc("Start or schedule a broadcast."),
		api.Admin("GET /v1/admin/notices", s.broadcasts.list).ID("admin.notice.list").Doc("List broadcasts."),
		api.Admin("GET /v1/admin/notices/{id}", s.broadcasts.get).ID("admin.notice.get").Doc("Get a broadcast and its progress."),
		api.Admin("DELETE /v1/admin/notices/{id}", s.broadcasts.withdraw).ID("admin.notice.withdraw").
			Doc("Stop a broadcast and withdraw its notice."),
	)
}

// What follows is what the OpenAPI document needs to know of types, besides their tags.

func (notice) Schema() api.Schema      { return api.Schema{Name: "Notice"} }
func (noticeList) Schema() api.Schema  { return api.Schema{Name: "NoticePage"} }
func (broadcast) Schema() api.Schema   { return api.Schema{Name: "Broadcast"} }
func (tagItem) Schema() api.Schema     { return api.Schema{Name: "Tag"} }
func (dryRun) Schema() api.Schema      { return api.Schema{Doc: "The answer to a dry run."} }
func (readRequest) Schema() api.Schema { return api.Schema{OneOf: []string{"id", "up_to"}} }

func (createRequest) Schema() api.Schema {
	return api.Schema{AnyOf: []string{"title", "text", "custom", "dry_run"}}
}

func (audience) Schema() api.Schema {
	return api.Schema{
		Name:  "Audience",
		AnyOf: []string{"tags", "teams", "users", "all"},
		Doc:   "Everyone in `tags`, `teams` or `users`, or `all`, less those in `except_tags`.",
	}
}
