package feed

import (
	"github.com/imserver/imserver/gateway/api"
)

var postReaders = []string{"post.get", "post.batch"}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("feeds",
		api.Op("post.create", "POST /v1/posts", s.createPost).HonoursVetting().Returns(shownPost{}).
			Shows(postReaders...).In("repost", "recent_comments", "recent_likes").Doc("Publish a post."),
		api.Op("post.get", "GET /v1/posts/{post}", s.getPost).Returns(shownPost{}).Doc("Get a post."),
		api.Op("post.edit", "PATCH /v1/posts/{post}", s.editPost).Returns(shownPost{}).Shows(postReaders...).Doc("Edit one's own post."),
		api.Op("post.delete", "DELETE /v1/posts/{post}", s.deletePost).Doc("Delete one's own post."),
		api.Op("post.list", "GET /v1/users/{user}/posts", s.listPosts).Returns(api.List[shownPost]{}).
			Doc("List an author's posts, newest first."),
		api.Op("post.batch", "GET /v1/posts", s.listBatch).Returns(api.List[shownPost]{}).
			Doc("Get up to 100 posts. Those that the caller may see come in the order asked."),
		api.Op("hashtag.list", "GET /v1/hashtags/{hashtag}/posts", s.listHashtag).Returns(api.List[shownPost]{}).
			Doc("List the public posts that have a hashtag, newest first."),
		api.Op("feed.list", "GET /v1/feeds/{feed}", s.listFeed).Returns(feedPage{}).Doc("Read a feed, newest first or by a ranking."),
		api.Op("feed.count", "GET /v1/feeds/{feed}/new", s.countNew).Pushes(feedPush).Doc("Count others' newer posts, up to 100."),
		api.Op("like.add", "PUT /v1/posts/{post}/like", s.liking(true)).Returns(shownPost{}).Shows(postReaders...).Doc("Like a post."),
		api.Op("like.remove", "DELETE /v1/posts/{post}/like", s.liking(false)).Returns(api.AnyOf{shownPost{}, unliked{}}).Shows(postReaders...).
			Doc("Take a like back. Of a post that the caller may no longer see, the answer has only the ID."),
		api.Op("like.list", "GET /v1/posts/{post}/likes", s.listLikes).Doc("List who likes a post."),
		api.Op("comment.add", "POST /v1/posts/{post}/comments", s.addComment).HonoursVetting().Doc("Comment on a post."),
		api.Op("comment.list", "GET /v1/posts/{post}/comments", s.listComments).Doc("List comments, oldest first."),
		api.Op("comment.delete", "DELETE /v1/posts/{post}/comments/{comment}", s.deleteComment).
			Doc("Delete a comment. For its author, or the post's."),
		api.Op("activity.list", "GET /v1/activity", s.listActivity).Doc("List what others did to the caller, grouped and newest first."),
		api.Op("activity.read", "POST /v1/activity/read", s.readActivity).Doc("Mark all activity as read."),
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
