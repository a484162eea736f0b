package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

type createRequest struct {
	api.ClientID
	content
	Feed       post.Feed            `json:"feed" is:"required"`
	Team       api.Optional[string] `json:"team,omitzero" is:"id" doc:"Whose it is, for good: by default the caller's only team. Null is the pool."`
	Visibility *post.Audience       `json:"visibility" doc:"Only for moments."`
	Repost     timeline.ID          `json:"repost" doc:"The ID of a public post to share."`
	Mentions   []string             `json:"mentions" is:"user,max=100" doc:"They are told if they may see the post."`
	Previews   *bool                `json:"previews,omitzero" doc:"False leaves out the previews of its links."`
}

// A draft is what a resend must repeat. Its JSON gives the stored digests, so a new field is left out when zero.
type draft struct {
	Author   string               `json:"author"`
	Feed     post.Feed            `json:"feed"`
	ClientID string               `json:"client_id"`
	Content  content              `json:"content"`
	Audience post.Audience        `json:"audience"`
	Repost   timeline.ID          `json:"repost,omitzero"`
	Mentions []string             `json:"mentions,omitempty"`
	Team     api.Optional[string] `json:"team,omitzero"`

	NoPreviews bool `json:"no_previews,omitzero"`
}

func (in *createRequest) draft(author, clientID string) draft {
	d := draft{Author: author, Feed: in.Feed, ClientID: clientID, Content: in.content, Repost: in.Repost, Mentions: distinct(in.Mentions), Team: in.Team}
	d.NoPreviews = in.Previews != nil && !*in.Previews && in.Text != "" // a plain repost is known by its stored content
	if in.Visibility != nil {
		d.Audience = *in.Visibility
	}
	return d
}

// post returns all of the post but its content and its team.
func (d draft) post(id timeline.ID) *post.Post {
	return &post.Post{ID: id, Feed: d.Feed, Author: d.Author, ClientID: d.ClientID, Audience: d.Audience.Encode(), RepostOf: d.Repost, Mentions: d.Mentions}
}

func (d draft) digest() timeline.Digest {
	encoded, _ := json.Marshal(d) // it came from JSON
	return timeline.DigestOf(encoded)
}

type creation struct {
	draft
	verdict
	// Reached are those of the Mentions who may see the post.
	Reached []string `json:"reached,omitempty"`
}

// createResult is what a command with a client_id answers.
type createResult struct {
	ID        timeline.ID `json:"id"`
	Duplicate bool        `json:"duplicate"`
}

var errPublicVisibility = problem.Invalid.Errorf("visibility is only for moments: a post to home is public")

func (s *Service) createPost(ctx context.Context, c api.Caller, in *createRequest) (jsontext.Value, error) {
	clientID := in.IdempotencyKey()
	if in.Visibility != nil && in.Feed != post.Moments {
		return nil, errPublicVisibility
	}
	command := &creation{draft: in.draft(c.User, clientID)}
	command.verdict = verdictOf(c, func() timeline.Digest { return api.AsSent(c, in).draft(c.User, clientID).digest() })
	if err := s.address(ctx, command); err != nil {
		return nil, err
	}
	result, err := s.posts.create.Do(ctx, command)
	if err != nil {
		return nil, err
	}
	s.posts.reposts.countNow(ctx, command.post(result.ID), false)
	// IDs of different slots are ordered only to the millisecond. Once it is over, any later post sorts after this one.
	time.Sleep(min(time.Until(result.ID.Time().Add(time.Millisecond)), time.Millisecond))
	return s.showPost(ctx, c.User, result)
}

// address checks what a new post shares, and works out whom its mentions reach.
func (s *Service) address(ctx context.Context, in *creation) error {
	if in.Repost == 0 && len(in.Mentions) == 0 {
		return nil
	}
	_, err := readAs(ctx, s, in.Author, func(r *reader) (_ api.Empty, err error) {
		p := in.post(0)
		if p.Team, err = s.reach.TeamFor(r.account(in.Author).teams, in.Team); err == nil {
			in.Reached, err = r.reached(p, in.Mentions), r.mayRepost(p)
		}
		if err != nil && in.Refusal == nil {
			in.Refusal = problem.From(err)
		}
		return api.Empty{}, nil
	})
	return err
}

func (s *Service) showPost(ctx context.Context, user string, m createResult) (jsontext.Value, error) {
	return readAs(ctx, s, user, func(r *reader) (jsontext.Value, error) { return r.showPost(m.ID, m.Duplicate) })
}

func postOnce(author, clientID string) timeline.Once {
	return account.Owner(author).Once("post", clientID)
}

func (in *creation) plan() timeline.Plan { return account.Plan(&in.Author) }

func (ps *posts) runCreate(tx *timeline.Tx, in *creation) (createResult, error) {
	if account.IsErased(tx, in.Author) {
		return createResult{}, account.Erased(in.Author)
	}
	id, duplicate, err := in.once(tx, postOnce(in.Author, in.ClientID), in.digest(), func() (uint64, error) {
		team, err := ps.reach.TeamFor(reach.TeamsOf(tx, in.Author), in.Team)
		if err != nil {
			return 0, err
		}
		return uint64(ps.publish(tx, in, team)), nil
	})
	return createResult{timeline.ID(id), duplicate}, err
}

func (ps *posts) publish(tx *timeline.Tx, in *creation, team string) timeline.ID {
	p := in.post(0)
	p.Team = team
	pushed := ps.fanOut.sides.pushes(tx, p)
	p.ID = post.Append(tx, p.Feed, p.Author, pushed)
	ps.putNew(tx, p, storedContent{content: in.Content, Fields: preview.Fields{NoPreviews: in.NoPreviews}})
	ps.previews.Review(tx, p.ID.Slot(), p.ID, p.Content)
	if pushed {
		ps.fanOut.start(tx, p, p.ID.Time())
	} else {
		announceDelivered(tx, p)
	}
	ps.reposts.send(tx, p, false)
	for _, user := range in.Reached {
		ps.notify(tx, user, p.Author, activityRef{post: p.ID, kind: kindMention})
	}
	ps.created.Emit(tx, p.ID.Slot(), p.ID)
	return p.ID
}

// putNew stores a post that was just made or imported, with all that leads to it.
func (ps *posts) putNew(tx *timeline.Tx, p *post.Post, body storedContent) {
	p.Content = timeline.EncodeJSON(tx, body)
	p.Put(tx)
	if p.Team != account.Pool {
		post.TeamList(p.Team, p.ID.Slot()).Add(tx, p.ID)
	}
	tx.Publish(announcement(postedTopic, p))
	ps.files.Carry(tx, carrierOf(p), nil, body.links())
	ps.hashtags.update(tx, p, "", body.Text)
	ps.changed(tx, p.ID)
}

// A verdict is what was decided about a post or a comment before its command. A resend is a duplicate
// whatever it says.
type verdict struct {
	// Sent is the digest of the request as the client sent it, if the hook may have changed it.
	Sent timeline.Digest `json:"sent,omitzero"`
	// Refusal answers a request that is no resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

// verdictOf takes what the hook made of a request. sent gives the digest of the original.
func verdictOf(c api.Caller, sent func() timeline.Digest) verdict {
	if c.Vetting == nil {
		return verdict{}
	}
	return verdict{sent(), c.Refusal()}
}

// once is Once.Do under a verdict.
func (v verdict) once(tx *timeline.Tx, once timeline.Once, digest timeline.Digest, create func() (uint64, error)) (made uint64, duplicate bool, _ error) {
	return once.Do(tx, cmp.Or(v.Sent, digest), func() (uint64, error) {
		if v.Refusal != nil {
			return 0, v.Refusal
		}
		return create()
	})
}
