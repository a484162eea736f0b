package feed

import (
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file has what the OpenAPI document needs to know of types, besides their tags.

// shownPost describes what appendPost writes.
type shownPost struct {
	ID        timeline.ID `json:"id"`
	Feed      post.Feed   `json:"feed"`
	Author    string      `json:"author" is:"user"`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	content
	EditedAt       api.Time      `json:"edited_at"`
	LikeCount      uint64        `json:"like_count"`
	Liked          bool          `json:"liked"`
	CommentCount   uint64        `json:"comment_count"`
	RepostCount    uint64        `json:"repost_count"`
	RecentLikes    []string      `json:"recent_likes" is:"user"`
	RecentComments []comment     `json:"recent_comments"`
	Visibility     post.Audience `json:"visibility,omitzero" doc:"Shown to the author alone."`
	Mentions       []string      `json:"mentions,omitzero" is:"user"`
	RepostOf       timeline.ID   `json:"repost_of,omitzero" doc:"The ID of the post that this one shares."`
	Repost         *shownPost    `json:"repost" is:"optional" doc:"That post, or null if the reader may not see it. It has no repost of its own."`
	Score          float64       `json:"score,omitzero" doc:"In a ranked feed."`
	Duplicate      bool          `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

// feedPage describes what page.finish writes for a feed.
type feedPage struct {
	api.List[shownPost]
	Head string `json:"head" doc:"For since in feed.count."`
}

func (feedPage) Schema() api.Schema      { return api.Schema{Name: "FeedPage"} }
func (referral) Schema() api.Schema      { return api.Schema{Name: "Referral"} }
func (shownGroup) Schema() api.Schema    { return api.Schema{Name: "ActivityGroup"} }
func (activityPage) Schema() api.Schema  { return api.Schema{Name: "ActivityPage"} }
func (explanation) Schema() api.Schema   { return api.Schema{Name: "Explanation"} }
func (comment) Schema() api.Schema       { return api.Schema{Name: "Comment"} }
func (shownActivity) Schema() api.Schema { return api.Schema{Name: "Activity"} }

func (shownPost) Schema() api.Schema {
	return api.Schema{
		Name: "Post",
		Doc:  "On a moment, the likes and comments shown and counted are those of the author, the reader and the reader's friends.",
	}
}

func (createRequest) Schema() api.Schema {
	return api.Schema{
		AnyOf: []string{"text", "custom", "attachments", "repost"},
		Rule:  `{"if": {"properties": {"feed": {"const": "home"}}}, "then": {"properties": {"visibility": {"type": "null"}}}}`,
	}
}
