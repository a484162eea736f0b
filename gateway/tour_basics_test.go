package gateway_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"image"
	"image/png"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

var _ = addTour("basics", func(r *tour) {
	r.users()
	r.messages()
	r.groups()
	r.relations()
	r.posts()
	r.notices()
	r.events()
	r.operations()
})

func (r *tour) users() {
	ctx := r.ctx
	made := must(r.admin.PutUser(ctx, cat, client.UserEdit{Name: new("Cat"), Custom: json.RawMessage(custom), Banned: new(false), FeedMode: "auto"}))
	r.want("猫 Cat "+custom, made.ID, made.Name, string(made.Custom))
	r.want("auto", must(r.admin.GetUser(ctx, cat)).FeedMode)
	me := must(r.ann.EditProfile(ctx, client.ProfileEdit{Name: new("Ann"), Avatar: new("https://example.com/a.png")}))
	r.want("Ann https://example.com/a.png", me.Name, must(r.ben.GetUser(ctx, ann)).Avatar)
	r.want("2", len(must(r.ben.GetUsers(ctx, ann, cat))))

	ok(r.ann.Block(ctx, cat))
	r.want("[{猫}]", must(r.ann.Blocks(ctx, client.Paging{})).Items)
	_, err := r.admin.ActAs(cat).Send(ctx, client.Draft{To: ann, Text: "hello"})
	r.want("true", errors.Is(err, client.ErrForbidden))
	ok(r.ann.Unblock(ctx, cat))
	r.want("[]", must(r.ann.Blocks(ctx, client.Paging{})).Items)
}

func (r *tour) messages() {
	ctx, conv := r.ctx, client.DirectConv(ann, ben)
	file := must(r.ann.Upload(ctx, "a b.txt", "text/plain", strings.NewReader("hello")))
	body := must(r.ben.Download(ctx, file.URL))
	r.want("a b.txt 5 hello", file.Name, file.Size, string(must(io.ReadAll(body))))
	ok(body.Close())

	file.Width, file.Height = 2, 3
	draft := client.Draft{To: ben, ClientID: "c1", Text: "one", Custom: json.RawMessage(custom), Attachments: []client.Attachment{file}, Mentions: []string{ben}}
	first := must(r.ann.Send(ctx, draft))
	r.want(conv+" 1 "+custom+" true", first.Conv, first.Seq, string(first.Custom), must(r.ann.Send(ctx, draft)).Duplicate)
	r.want("1", must(r.ann.Send(ctx, client.Draft{Conv: conv, Text: "two", ReplyTo: 1})).ReplyTo)
	must(r.ann.Send(ctx, client.Draft{Conv: conv, Text: "three"}))
	ok(r.ann.DeleteFile(ctx, file.URL))
	var drawn bytes.Buffer
	ok(png.Encode(&drawn, image.NewGray(image.Rect(0, 0, 3, 2))))
	picture := must(r.ann.UploadAttached(ctx, "c.png", "image/png", &drawn))
	r.want("3 2", picture.Width, picture.Height)
	ok(must(r.ben.Download(ctx, picture.Thumbnail)).Close())
	ok(r.admin.DeleteFile(ctx, must(r.ann.Upload(ctx, "b", "text/plain", strings.NewReader("x"))).URL))

	edited := must(r.ann.EditMessage(ctx, conv, 2, client.MessageEdit{Text: new("TWO"), Custom: json.RawMessage("null")}))
	r.want("TWO 2 false", edited.Text, edited.Version, edited.EditedAt.IsZero())
	r.want("true", must(r.ann.Recall(ctx, conv, 3)).Recalled)
	r.want("map[👍:{1 true}]", must(r.ben.React(ctx, conv, 1, "👍")).Reactions)
	must(r.ben.React(ctx, conv, 1, "🎉"))
	r.want("map[🎉:{1 true}]", must(r.ben.Unreact(ctx, conv, 1, "👍")).Reactions)

	page := must(r.ben.Messages(ctx, conv, client.MessageQuery{Paging: client.Paging{Limit: 1}, Before: 3}))
	next := must(r.ben.Messages(ctx, conv, client.MessageQuery{Paging: client.Paging{Cursor: page.NextCursor}}))
	r.want("TWO true Ann one", page.Items[0].Text, page.HasMore, page.Users[ann].Name, next.Items[0].Text)
	r.want("one", must(r.ben.Messages(ctx, conv, client.MessageQuery{After: new(int64)})).Items[0].Text)

	r.server.Settle()
	list := must(r.ben.Conversations(ctx, client.Paging{}))
	r.want("2 tour:ann true", list.TotalUnread, list.Items[0].Peer, list.Items[0].Mentioned)
	ok(r.ben.SendTyping(ctx, conv))
	ok(r.ben.MarkDelivered(ctx, conv, 3))
	ok(r.ben.MarkRead(ctx, conv, 2))
	seen := must(r.ann.Conversation(ctx, conv))
	r.want("3 2", seen.PeerDeliveredSeq, seen.PeerReadSeq)
	mine := must(r.ben.EditConversation(ctx, conv, client.ConversationEdit{Muted: new(true), Pinned: new(true)}))
	r.want("true true", mine.Muted, mine.Pinned)
}

func (r *tour) groups() {
	ctx := r.ctx
	draft := client.GroupDraft{ClientID: "g", Name: "Tour", Avatar: "https://example.com/g.png", Custom: json.RawMessage(custom), Members: []string{ben}}
	group := must(r.ann.CreateGroup(ctx, draft))
	r.want("Tour owner 2 true", group.Name, group.Role, group.MemberCount, must(r.ann.CreateGroup(ctx, draft)).Duplicate)
	r.want("member", must(r.ann.PutMember(ctx, group.Conv, cat, "")).Role)
	r.want("admin", must(r.ann.PutMember(ctx, group.Conv, ben, "admin")).Role)
	renamed := must(r.ben.EditConversation(ctx, group.Conv, client.ConversationEdit{Name: new("Trip"), Avatar: new(""), Custom: json.RawMessage("null")}))
	r.want("Trip true", renamed.Name+renamed.Avatar, renamed.LastMessage.System != nil)
	r.server.Settle()
	must(r.ben.Sync(ctx, client.Paging{Limit: 500}, 0))
	ok(r.ben.RemoveMember(ctx, group.Conv, ben))
	r.want("2", len(must(r.ann.Members(ctx, group.Conv, client.Paging{})).Items))
}

func (r *tour) relations() {
	ctx := r.ctx
	ok(r.admin.ActAs(cat).Follow(ctx, ann))
	imported := must(r.admin.Import(ctx, strings.NewReader(`{"user":"tour/ben","follows":"tour:ann"}`+"\nnot JSON\n")))
	r.want("1 2", imported.Imported, imported.Errors[0].Line)
	ok(r.ben.Follow(ctx, cat))
	ok(r.ben.Unfollow(ctx, cat))
	r.want("outgoing friends", must(r.ann.AddFriend(ctx, ben)).State, must(r.ben.AddFriend(ctx, ann)).State)
	must(r.ann.AddFriend(ctx, cat))
	ok(r.ann.RemoveFriend(ctx, cat))
	r.server.Settle()
	followers := must(r.ben.Followers(ctx, ann, client.Paging{}))
	r.want("[{tour/ben} {猫}] 2", followers.Items, followers.Total)
	r.want("[{tour:ann}]", must(r.ann.Following(ctx, ben, client.Paging{})).Items)
	r.want("[{tour/ben friends}]", must(r.ann.Friends(ctx, client.Paging{})).Items)
}

func (r *tour) posts() {
	ctx := r.ctx
	head := must(r.ben.Feed(ctx, client.Home, client.Paging{})).Head
	draft := client.PostDraft{
		Feed: client.Home, ClientID: "p", Text: "news", Custom: json.RawMessage(custom), Attachments: []client.Attachment{{URL: "https://example.com/p.png"}},
	}
	post := must(r.ann.CreatePost(ctx, draft))
	r.want("true 1", must(r.ann.CreatePost(ctx, draft)).Duplicate, must(r.ben.CountNew(ctx, client.Home, head, 30*time.Second)))
	r.want("NEWS", must(r.ann.EditPost(ctx, post.ID, client.PostEdit{Text: new("NEWS")})).Text)

	ok(r.ben.Like(ctx, post.ID))
	ok(r.ann.Like(ctx, post.ID))
	ok(r.ann.Unlike(ctx, post.ID))
	r.want("[{tour/ben}]", must(r.ann.Likes(ctx, post.ID, client.Paging{})).Items)
	comment := must(r.ben.AddComment(ctx, post.ID, client.CommentDraft{Text: "why?"}))
	reply := must(r.ann.AddComment(ctx, post.ID, client.CommentDraft{Text: "because", ReplyTo: comment.ID}))
	r.want(comment.ID, must(r.ben.Comments(ctx, post.ID, client.Paging{})).Items[1].ReplyTo)
	ok(r.ann.DeleteComment(ctx, post.ID, reply.ID))
	r.server.Settle()
	seen := must(r.ben.Feed(ctx, client.Home, client.Paging{Limit: 1})).Items[0]
	r.want("NEWS 1 true [tour/ben] 1 why?", seen.Text, seen.LikeCount, seen.Liked, seen.RecentLikes, seen.CommentCount, seen.RecentComments[0].Text)

	moment := must(r.ann.CreatePost(ctx, client.PostDraft{Feed: client.Moments, Text: "secret", Visibility: &client.Visibility{}}))
	_, err := r.ben.Post(ctx, moment.ID)
	r.want("true", errors.Is(err, client.ErrNotFound))
	r.want("[猫]", must(r.ann.EditPost(ctx, moment.ID, client.PostEdit{Visibility: &client.Visibility{Except: []string{cat}}})).Visibility.Except)
	must(r.ann.EditPost(ctx, moment.ID, client.PostEdit{Visibility: &client.Visibility{Except: []string{}}}))
	r.want("secret", must(r.ben.Post(ctx, moment.ID)).Text)
	r.want("1", len(must(r.ben.Posts(ctx, ann, client.Moments, client.Paging{})).Items))
	ok(r.ann.DeletePost(ctx, moment.ID))
	r.want("0", len(must(r.ben.Posts(ctx, ann, client.Moments, client.Paging{})).Items))
}

func (r *tour) notices() {
	const tag = "tour/é"
	ctx := r.ctx
	r.want("{2 0 0 1 2 [nobody]}", must(r.admin.EditTag(ctx, tag, client.TagEdit{Add: []string{ann, cat, "nobody"}})))
	r.want("2", must(r.admin.EditTag(ctx, tag, client.TagEdit{Add: []string{"new"}, Remove: []string{cat}, Create: true})).Size)
	r.want("3", must(r.admin.UploadTag(ctx, tag, strings.NewReader("n,who\n1,tour/ben\n"), client.TagListOptions{Column: "who"})).Size)
	r.want("true", slices.Contains(must(r.admin.Tags(ctx, client.Paging{})).Items, client.Tag{Tag: tag, Size: 3}))
	r.want("3", len(must(r.admin.TagUsers(ctx, tag, client.Paging{})).Items))

	draft := client.BroadcastDraft{
		Title: "Hi", Text: "all", Custom: json.RawMessage(custom), Audience: client.Audience{Tags: []string{tag}, Users: []string{cat}}, ExpiresAt: time.Now().Add(time.Hour),
	}
	r.want("4", must(r.admin.CountAudience(ctx, draft)))
	broadcast := func(draft client.BroadcastDraft) string {
		id := must(r.admin.CreateBroadcast(ctx, draft)).ID
		testenv.Eventually(r.t, "the broadcast", func() bool { return must(r.admin.Broadcast(ctx, id)).State == "done" })
		return id
	}
	kept, withdrawn := broadcast(draft), broadcast(client.BroadcastDraft{Text: "oops", Audience: client.Audience{Users: []string{ben}}})
	r.want("withdrawn", must(r.admin.Withdraw(ctx, withdrawn)).State)
	later := client.BroadcastDraft{Title: "Later", Text: "x", Audience: client.Audience{All: true, ExceptTags: []string{tag}}, SendAt: time.Now().Add(time.Hour)}
	r.want("scheduled", must(r.admin.CreateBroadcast(ctx, later)).State)
	r.want("Later", must(r.admin.Broadcasts(ctx, client.Paging{Limit: 1})).Items[0].Title)

	r.server.Settle()
	page := must(r.ben.Notices(ctx, client.Paging{}))
	r.want("1 Hi", page.Unread, page.Items[0].Title)
	ok(r.ben.MarkNotices(ctx, client.NoticeMark{ID: kept}))
	ok(r.ann.MarkNotices(ctx, client.NoticeMark{UpTo: kept}))
	r.want("0 0", must(r.ben.Notices(ctx, client.Paging{})).Unread, must(r.ann.Notices(ctx, client.Paging{})).Unread)
	ok(r.admin.DeleteTag(ctx, tag))
}

// events checks that the tour has caused each type of event, and that the client decodes it.
func (r *tour) events() {
	r.server.Settle()
	seen := map[string]bool{}
	for _, user := range []*client.Client{r.ann, r.ben} {
		for _, e := range must(user.Sync(r.ctx, client.Paging{Limit: 500}, time.Second)).Items {
			seen[e.Type] = e.Message != nil || e.Mark != nil || e.Conversation != nil || e.Notice != nil || e.NoticeMark != nil || e.Friend != nil || e.Activity != nil
		}
	}
	for kind := range strings.FieldsSeq(`message.created message.updated conversation.read conversation.delivered conversation.updated
		conversation.removed notice.created notice.withdrawn notice.read friend.updated post.activity`) {
		if !seen[kind] {
			r.t.Errorf("no %s was decoded", kind)
		}
	}
}

func (r *tour) operations() {
	ctx := r.ctx
	testenv.Must(r.t, r.admin.SetShards(ctx, r.server.DB().Shards()))
	r.want("1 6", len(must(r.admin.Status(ctx)).Nodes), len(must(r.admin.Status(ctx)).Lanes))
	r.want("[]", must(r.admin.Parked(ctx, client.Paging{})).Items)
	r.want("true", errors.Is(r.admin.RetryParked(ctx, "1"), client.ErrNotFound))
	backup := must(r.admin.Backup(ctx))
	r.want("true", must(io.Copy(io.Discard, backup)) > 0)
	ok(backup.Close())

	token := must(r.admin.IssueToken(ctx, cat, time.Minute))
	r.want("1m0s", time.Until(token.ExpiresAt).Round(time.Minute))
	ok(r.admin.Revoke(ctx, cat))
	_, err := client.New(r.server.URL, client.StaticToken(token.Token), client.WithHTTPClient(r.http)).GetUser(ctx, cat)
	r.want("true", errors.Is(err, client.ErrUnauthorized))

	// The client has no method for these.
	for _, path := range []string{"/healthz", "/readyz", "/metrics", "/v1/openapi.json"} {
		r.call("", "GET "+path, "")
	}
	r.call("", "POST /v1/demo/login", `{"user":"guest"}`)
}
