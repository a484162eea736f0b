package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// ImportedPost is a line of an import.
type ImportedPost struct {
	ID     string    `json:"post" is:"required,id"`
	Author string    `json:"author" is:"required,user"`
	Feed   post.Feed `json:"feed" is:"required"`
	// Team is by default the author's only one. The author need not be in it any longer.
	Team api.Optional[string] `json:"team,omitzero" is:"id"`
	importfile.Content
}

// Users returns those whom the line names.
func (p ImportedPost) Users() []string { return []string{p.Author} }

// Slot returns the author's.
func (p ImportedPost) Slot() timeline.Slot { return account.Slot(p.Author) }

type postImport struct {
	Posts []ImportedPost `json:"posts"`
	importfile.Mode
}

// ImportPosts appends checked posts of one shard, whose authors exist. It answers for as many as it took.
func (s *Service) ImportPosts(ctx context.Context, mode importfile.Mode, posts []ImportedPost) ([]*problem.Error, error) {
	if mode.DryRun == nil {
		return s.posts.importSome.Do(ctx, &postImport{posts, mode})
	}
	return mode.Try(ctx, nil, len(posts), func(i int) error {
		p, digest, err := posts[i].asNew(mode.DryRun)
		if p != nil {
			postOnce(p.Author, p.ClientID).Record(mode.DryRun.Put, 1, digest)
		}
		return err
	})
}

func planImport(in *postImport) timeline.Plan {
	return timeline.Plan{Slot: in.Posts[0].Slot(), Lane: timeline.Bulk, Weight: 2 * len(in.Posts)}
}

func (ps *posts) runImport(tx *timeline.Tx, in *postImport) ([]*problem.Error, error) {
	return in.Each(len(in.Posts), func(i int) error {
		line := in.Posts[i]
		p, digest, err := line.asNew(tx)
		if p != nil {
			ps.appendPast(tx, p, content{line.Text, line.Custom, line.Attachments})
			postOnce(p.Author, p.ClientID).Record(tx.Put, uint64(p.ID), digest)
		}
		return err
	}), nil
}

// asNew returns the post to append, or nil if the line is refused or was imported before.
func (p ImportedPost) asNew(s timeline.Source) (_ *post.Post, _ timeline.Digest, err error) {
	fresh := &post.Post{Feed: p.Feed, Author: p.Author, ClientID: importfile.ClientID(p.ID), Backdated: p.CreatedAt}
	digest := timeline.DigestOf(timeline.EncodeJSON(s, p))
	switch made, first := postOnce(p.Author, fresh.ClientID).Made(s); {
	case account.IsErased(s, p.Author):
		return nil, 0, account.Erased(p.Author)
	case made != 0 && first != digest:
		return nil, 0, importfile.Changed("post")
	case made != 0:
		return nil, 0, nil
	}
	fresh.Team, err = importedTeam(s, p)
	if err := cmp.Or(mayFollow(s, post.Home, fresh), mayFollow(s, post.Moments, fresh), err); err != nil {
		return nil, 0, err
	}
	return fresh, digest, nil
}

func importedTeam(s timeline.Source, in ImportedPost) (string, error) {
	teams := reach.TeamsOf(s, in.Author)
	if in.Team.Set || len(teams) == 0 {
		teams, in.Team.Set = account.Teams{account.EveryTeam}, true // the backend may name any
	}
	return reach.Rules{}.TeamFor(teams, in.Team)
}

// mayFollow refuses a post that is older than its author's last in a feed. It also refuses one of the same
// time if the last is deleted, since it could be that very post again.
func mayFollow(s timeline.Source, feed post.Feed, p *post.Post) error {
	head := post.Timeline(feed, p.Author).Head(s)
	if head.Seq == 0 || p.CreatedAt() > api.TimeOf(head.ID.Time()) {
		return nil
	}
	if last, exists := post.Get(s, head.ID); exists && p.CreatedAt() >= last.CreatedAt() {
		return nil
	}
	return problem.Invalid.Errorf("the post is older than its author's last, which is of %s", head.ID.Time().UTC().Format(time.RFC3339Nano))
}

// appendPast leaves a public post to be pulled. A moment is always pushed.
func (ps *posts) appendPast(tx *timeline.Tx, p *post.Post, body content) {
	p.ID = post.AppendAt(tx, p.Feed, p.Author, p.Backdated.Time(), p.Feed == post.Moments)
	ps.putNew(tx, p, storedContent{content: body})
	if p.Feed == post.Moments {
		ps.fanOut.startQuietly(tx, p)
	}
}
