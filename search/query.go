package search

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

// buildPatience is how long a search waits for a build, which on a new server is enough.
const buildPatience = 2 * time.Second

var (
	errOff      = problem.Invalid.Errorf("search is off: start the server with --search embedded, or --search and the URL of OpenSearch")
	errBuilding = problem.Unavailable.Errorf("the search index is being built")
	errAway     = problem.Unavailable.Errorf("the search engine is not answering")
)

type request struct {
	Q             string   `json:"q" is:"required,max=1024" doc:"Words that must all be there. Quotes make a phrase, and * after a word a prefix."`
	In            string   `json:"in" is:"enum=messages|posts" doc:"messages by default."`
	Conv          string   `json:"conv" is:"as=Conv" doc:"Only in this conversation, and its threads."`
	From          string   `json:"from" is:"user" doc:"Only by this user."`
	CreatedBefore api.Time `json:"created_before,omitzero"`
	CreatedAfter  api.Time `json:"created_after,omitzero"`
	api.Page
}

func (r *request) inPosts() bool { return r.In == "posts" }

func (r *request) check() error {
	switch {
	case strings.TrimSpace(r.Q) == "":
		return problem.Invalid.Errorf("q is required")
	case r.inPosts() && r.Conv != "":
		return problem.Invalid.Errorf("conv is for messages, not posts")
	}
	return nil
}

type results = api.List[jsontext.Value]

// messageResults and postResults describe results.
type (
	messageResults struct {
		Items []jsontext.Value `json:"items" is:"as=Message"`
		listEnd
	}
	postResults struct {
		Items []jsontext.Value `json:"items" is:"as=Post"`
		listEnd
	}
	listEnd struct {
		NextCursor string                 `json:"next_cursor"`
		HasMore    bool                   `json:"has_more"`
		Users      map[string]api.Profile `json:"users" doc:"Everyone whom the items mention, by user ID."`
	}
)

func (s *Service) search(ctx context.Context, caller api.Caller, r *request) (results, error) {
	if s.options.Index == nil {
		return results{}, errOff
	}
	cursors := api.CursorsOf[words.SortKey]("search", caller.User, cmp.Or(r.In, "messages"), r.Q)
	last, err := cursors.Parse(r.Cursor)
	if err := cmp.Or(r.check(), err); err != nil {
		return results{}, err
	}
	pattern := words.Parse(r.Q)
	query, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (words.Query, error) { return r.query(v, s.options.Reach, caller.User, pattern) })
	if err != nil {
		return results{}, err
	}
	if r.Cursor != "" && last.Compare(query.Before) < 0 {
		query.Before = last
	}
	for deadline := time.Now().Add(buildPatience); ; {
		p := &page{Service: s, user: caller.User, posts: r.inPosts(), matcher: pattern.Matcher(), size: r.Size(), rest: query}
		err := s.whileBuilt(ctx, p.fill)
		if !errors.Is(err, words.ErrMissing) {
			p.NextCursor = cursors.At(p.rest.Before)
			return p.results, err
		}
		if time.Now().After(deadline) || !clock.Sleep(ctx, buildPatience/40) {
			return results{}, errBuilding
		}
	}
}

// query asks only about what the user may read, so that not even a page's length tells of anything else.
func (r *request) query(s timeline.Source, rules reach.Rules, user string, pattern words.Pattern) (words.Query, error) {
	q := words.Query{Terms: pattern.Terms(), Scopes: map[string]uint64{}, Before: words.SortKey{Time: math.MaxInt64 - 1}}
	if r.From != "" {
		q.Terms = append(q.Terms, fromTerm(r.From))
	}
	if r.CreatedBefore != 0 {
		q.Before.Time = int64(r.CreatedBefore)
	}
	if r.CreatedAfter != 0 {
		q.Since = int64(r.CreatedAfter) + 1
	}
	switch {
	case r.inPosts():
		for _, team := range rules.Within(reach.TeamsOf(s, user)) {
			if team == account.EveryTeam {
				q.OrTerm = teamPostTerm
			} else {
				q.Scopes[publicScope(team)] = 0
			}
		}
		for _, author := range append(relation.FriendIDs(s, user), user) {
			q.Scopes[momentsScope(author)] = 0
		}
	case r.Conv != "":
		scope, err := conversation.ScopeOf(s, user, r.Conv)
		if err != nil {
			return q, err
		}
		q.Scopes[scope.Conv] = scope.Seq
		if scope.Conv != r.Conv {
			q.Terms = append(q.Terms, threadTerm(r.Conv))
		}
	default:
		q.Scopes = nil // which page.find works out, as far as it must
	}
	return q, nil
}

// whileBuilt fails with words.ErrMissing unless every part is whole from before read until after it.
func (s *Service) whileBuilt(ctx context.Context, read func(context.Context) error) error {
	builds := func() ([]build, error) {
		return timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]build, error) {
			all := timeline.Map(v, s.shards(), func(sh shard) build { return sh.build(v) })
			if slices.ContainsFunc(all, func(b build) bool { return !b.done }) {
				return nil, words.ErrMissing
			}
			return all, nil
		})
	}
	before, err := builds()
	if err != nil {
		return err
	}
	if err := read(ctx); err != nil {
		return err
	}
	after, err := builds()
	if err == nil && !slices.Equal(before, after) {
		return words.ErrMissing
	}
	return err
}
