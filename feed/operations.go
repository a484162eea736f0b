package feed

import (
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/timeline"
)

var postReaders = []string{"post.get", "post.batch"}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("feeds",
		api.Op("post.create", "POST /v1/posts", s.createPost).
			Names(api.Lists, "mentions", "visibility.only", "visibility.except").Texts("text", "attachments.name").
			HonoursVetting().Returns(shownPost{}).
			Shows(postReaders...).In("repost", "recent_comments", "recent_likes").Doc("Publish a post."),
		api.Op("post.get", "GET /v1/posts/{post}", s.getPost).NamesNobody().Returns(shownPost{}).Doc("Get a post."),
		api.Op("post.edit", "PATCH /v1/posts/{post}", s.editPost).
			Names(api.Lists, "visibility.only", "visibility.except").Texts("text").ImpliedBy("post.create").
			Returns(shownPost{}).Shows(postReaders...).Doc("Edit one's own post."),
		api.Op("post.delete", "DELETE /v1/posts/{post}", s.deletePost).NamesNobody().Doc("Delete one's own post."),
		api.Op("post.list", "GET /v1/users/{user}/posts", s.listPosts).Names(api.Sees, "user").Returns(api.List[shownPost]{}).
			Doc("List an author's posts, newest first."),
		api.Op("post.batch", "GET /v1/posts", s.listBatch).NamesNobody().Returns(api.List[shownPost]{}).
			Doc("Get up to 100 posts. Those that the caller may see come in the order asked."),
		api.Op("hashtag.list", "GET /v1/hashtags/{hashtag}/posts", s.listHashtag).NamesNobody().Returns(api.List[shownPost]{}).
			Doc("List the public posts that have a hashtag, newest first."),
		api.Op("feed.list", "GET /v1/feeds/{feed}", s.listFeed).NamesNobody().Returns(feedPage{}).Doc("Read a feed, newest first or by a ranking."),
		api.Op("feed.count", "GET /v1/feeds/{feed}/new", s.countNew).NamesNobody().Pushes(feedPush).Doc("Count others' newer posts, up to 100."),
		api.Op("like.add", "PUT /v1/posts/{post}/like", s.liking(true)).NamesNobody().Returns(shownPost{}).Shows(postReaders...).Doc("Like a post."),
		api.Op("like.remove", "DELETE /v1/posts/{post}/like", s.liking(false)).NamesNobody().
			Returns(api.AnyOf{shownPost{}, unliked{}}).Shows(postReaders...).
			Doc("Take a like back. Of a post that the caller may no longer see, the answer has only the ID."),
		api.Op("like.list", "GET /v1/posts/{post}/likes", s.listLikes).NamesNobody().Doc("List who likes a post."),
		api.Op("comment.add", "POST /v1/posts/{post}/comments", s.addComment).Names(api.Lists, "mentions").Texts("text").
			HonoursVetting().Doc("Comment on a post."),
		api.Op("comment.list", "GET /v1/posts/{post}/comments", s.listComments).NamesNobody().Doc("List comments, oldest first."),
		api.Op("comment.delete", "DELETE /v1/posts/{post}/comments/{comment}", s.deleteComment).NamesNobody().
			Doc("Delete a comment. For its author, or the post's."),
		api.Op("activity.list", "GET /v1/activity", s.listActivity).NamesNobody().Doc("List what others did to the caller, grouped and newest first."),
		api.Op("activity.read", "POST /v1/activity/read", s.readActivity).NamesNobody().Doc("Mark all activity as read."),
		api.Admin("PUT /v1/admin/rankings/{name}", s.rankings.putRanking).ID("admin.ranking.put").Doc("Keep a formula for ranking feeds."),
		api.Admin("GET /v1/admin/rankings", s.rankings.listRankings).ID("admin.ranking.list").Doc("List the rankings, by name."),
		api.Admin("DELETE /v1/admin/rankings/{name}", s.rankings.deleteRanking).ID("admin.ranking.delete").Doc("Delete a ranking."),
		api.Admin("GET /v1/admin/rankings/{name}/explain", s.explain).ID("admin.ranking.explain").
			Doc("Show why a post has its score for a reader."),
		api.Admin("GET /v1/admin/users/{user}/feed", s.getSide).ID("admin.user.feed").Doc("Show whether an author is pushed or pulled, and why."),
		api.Admin("DELETE /v1/admin/posts/{post}", s.deleteAnyPost).ID("admin.post.delete").Doc("Delete anyone's post."),
		api.Admin("DELETE /v1/admin/posts/{post}/comments/{comment}", s.deleteAnyComment).ID("admin.comment.delete").Doc("Delete anyone's comment."),
	)
}

// What follows is what the OpenAPI document needs to know of types, besides their tags.

// shownPost describes what appendPost writes.
type shownPost struct {
	ID        timeline.ID `json:"id"`
	Feed      post.Feed   `json:"feed"`
	Author    string      `json:"author" is:"user"`
	Team      string      `json:"team,omitzero" doc:"Left out of a post of the pool."`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	content
	preview.Fields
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
