package feed

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/webhook"
)

// posts holds the commands that make, change and delete posts.
type posts struct {
	*notifier
	accounts         *account.Registry
	reach            reach.Rules
	fanOut           *fanOut
	files            *files.Service
	reposts          *reposts
	hashtags         *hashtags
	created, updated *webhook.Type[timeline.ID]
	deleted          *webhook.Type[deletedPost]
	purge            *timeline.Job[timeline.ID]
	previews         *preview.Job[timeline.ID]
	observers        []func(*timeline.Tx, timeline.ID)

	create *timeline.Command[creation, createResult]
	edit   *timeline.Command[edit, api.Empty]
	delete *timeline.Command[byUser, api.Empty]

	importSome *timeline.Command[postImport, []*problem.Error]
}

func newPosts(o Options, f *fanOut, t *notifier, fillWebhook func(context.Context, timeline.ID) (any, error)) *posts {
	ps := &posts{notifier: t, accounts: o.Accounts, reach: o.Reach, fanOut: f, files: o.Files, reposts: newReposts(o, t), hashtags: newHashtags(o), purge: newPurge(o)}
	ps.created = webhook.Define(o.Webhooks, "post.created", shownPost{}, fillWebhook)
	ps.updated = webhook.Define(o.Webhooks, "post.updated", shownPost{}, fillWebhook)
	ps.deleted = defineFact[deletedPost](o, "post.deleted")
	ps.previews = preview.NewJob(o.Previews, o.DB, "post.preview", readPreviewed, ps.writePreviews)
	ps.create = timeline.Define(o.DB, "post.create", (*creation).plan, ps.runCreate)
	ps.edit = timeline.Define(o.DB, "post.edit", (*edit).plan, ps.runEdit)
	ps.delete = timeline.Define(o.DB, "post.delete", timeline.Freeing((*byUser).plan), ps.runDelete)
	ps.importSome = timeline.Define(o.DB, "post.import", planImport, ps.runImport)
	return ps
}

type content struct {
	Text        string           `json:"text" is:"text"`
	Custom      api.Custom       `json:"custom"`
	Attachments []api.Attachment `json:"attachments" is:"max=20"`
}

// storedContent is content with what the server adds to it.
type storedContent struct {
	content
	preview.Fields
	Unknown timeline.UnknownFields `json:",embed"`
}

type postRequest struct {
	Post timeline.ID `json:"post" is:"required"`
}

func (s *Service) getPost(ctx context.Context, c api.Caller, in *postRequest) (jsontext.Value, error) {
	return s.showPost(ctx, c.User, createResult{ID: in.Post})
}

// byUser is a command on a post that the user was just seen to have access to.
type byUser struct {
	Post timeline.ID `json:"post"`
	User string      `json:"user"`
}

func (in *byUser) plan() timeline.Plan { return timeline.Plan{Slot: in.Post.Slot()} }

// open returns the post, unless it has since been deleted or narrowed.
func (in *byUser) open(tx *timeline.Tx) (post.Post, error) {
	p, exists := post.Get(tx, in.Post)
	if !exists || p.Author != in.User && !p.Audience.Admits(in.User) {
		return p, postNotFound(in.Post)
	}
	return p, nil
}

func (in *byUser) openOwn(tx *timeline.Tx) (post.Post, error) {
	p, err := in.open(tx)
	if err == nil && p.Author != in.User {
		err = problem.Forbidden.Errorf("only its author may change a post")
	}
	return p, err
}

func textOf(s timeline.Source, p *post.Post) string {
	return timeline.DecodeJSON[content](s, p.Content).Text
}

func carrierOf(p *post.Post) files.Carrier {
	return files.Carrier{ID: p.ID, By: p.Author, Imported: p.Backdated != 0}
}

// FindCarrier is a files.Finder.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	p, exists := post.At(key, value)
	if !exists {
		return files.Carrier{}, nil
	}
	return carrierOf(&p), timeline.DecodeJSON[storedContent](s, p.Content).links()
}
