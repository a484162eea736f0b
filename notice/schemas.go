package notice

import "github.com/imserver/imserver/gateway/api"

// This file has what the OpenAPI document needs to know of types, besides their tags.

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
		AnyOf: []string{"tags", "users", "all"},
		Doc:   "Everyone in `tags` or `users`, or `all`, less those in `except_tags`.",
	}
}
