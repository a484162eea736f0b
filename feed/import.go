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

// ImportPosts appends checked posts of one shard, whose authors exist. It answers for each.
func (s *Service) ImportPosts(ctx context.Context, posts []ImportedPost) ([]*problem.Error, error) {
	return s.posts.importSome.Do(ctx, &posts)
}

func planImport(posts *[]ImportedPost) timeline.Plan {
	return timeline.Plan{Slot: (*posts)[0].Slot(), Lane: timeline.Bulk, Weight: 2 * len(*posts)}
}

func (ps *posts) runImport(tx *timeline.Tx, posts *[]ImportedPost) ([]*problem.Error, error) {
	refusals := make([]*problem.Error, len(*posts))
	for i, in := range *posts {
		if account.IsErased(tx, in.Author) {
			refusals[i] = problem.From(account.Erased(in.Author))
			continue
		}
		p := &post.Post{Feed: in.Feed, Author: in.Author, ClientID: importfile.ClientID(in.ID), Backdated: in.CreatedAt}
		_, _, err := postOnce(p.Author, p.ClientID).Do(tx, timeline.DigestOf(timeline.EncodeJSON(tx, in)), func() (uint64, error) {
			if err := cmp.Or(mayFollow(tx, post.Home, p), mayFollow(tx, post.Moments, p)); err != nil {
				return 0, err
			}
			var err error
			if p.Team, err = importedTeam(tx, in); err != nil {
				return 0, err
			}
			ps.appendPast(tx, p, content{in.Text, in.Custom, in.Attachments})
			return uint64(p.ID), nil
		})
		refusals[i] = importfile.Refusal("post", err)
	}
	return refusals, nil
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
	ps.putNew(tx, p, body)
	if p.Feed == post.Moments {
		ps.fanOut.startQuietly(tx, p)
	}
}
