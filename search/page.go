package search

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

const (
	// maxHits bounds the hits that one page checks, however few of them it keeps, and maxBytes their texts.
	maxHits, maxBytes = 4000, 2 << 20
	hitsPerRead       = 64
)

// page is one page of results in the making.
type page struct {
	*Service
	user    string
	posts   bool
	matcher *words.Matcher
	size    int

	results
	// rest asks for what follows the hits that have been passed.
	rest         words.Query
	users        []string
	shownBytes   int
	checkedBytes int
}

// item is a hit as the user sees it. Without json it is no result.
type item struct {
	json  jsontext.Value
	users []string
}

func (p *page) fill(ctx context.Context) (err error) {
	if !p.matcher.IsEmpty() {
		err = p.collect(ctx)
	}
	if err == nil {
		p.Users, err = timeline.Read(ctx, p.options.DB, func(v *timeline.View) (map[string]api.Profile, error) {
			if p.posts { // a message keeps its author's name for its readers, but a post can mention anyone
				return p.options.Reach.Profiles(v, p.user, p.users), nil
			}
			return account.Profiles(v, p.users), nil
		})
	}
	return err
}

// collect asks for one hit more than the page holds, and for many more if some were no results.
func (p *page) collect(ctx context.Context) error {
	for passed := 0; passed < maxHits; passed += p.rest.Limit {
		p.rest.Limit = min(max(p.size+1, 16*passed), maxHits-passed)
		hits, err := p.find(ctx)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(hits, hitsPerRead) {
			items, err := p.check(ctx, some)
			if err != nil {
				return err
			}
			p.take(some, items)
			if p.HasMore {
				return nil
			}
		}
		if len(hits) < p.rest.Limit {
			return nil
		}
	}
	p.HasMore = true
	return nil
}

func (p *page) take(hits []words.Hit, items []item) {
	for i, it := range items {
		if it.json == nil {
			p.rest.Before = hits[i].SortKey
			continue
		}
		if len(p.Items) == p.size || p.shownBytes >= timeline.MaxPageBytes {
			p.HasMore = true
			return
		}
		p.Items, p.users = append(p.Items, it.json), append(p.users, it.users...)
		p.rest.Before, p.shownBytes = hits[i].SortKey, p.shownBytes+len(it.json)
	}
	p.HasMore = p.checkedBytes >= maxBytes
}

// check reads each hit from the store, and shows it if it still matches and the user may see it. It leaves out
// those that follow maxBytes.
func (p *page) check(ctx context.Context, hits []words.Hit) ([]item, error) {
	return timeline.Read(ctx, p.options.DB, func(v *timeline.View) ([]item, error) {
		contents := timeline.Map(v, hits, func(hit words.Hit) content { return subjectOf(hit.Key).content(v) })
		for i, c := range contents {
			if err := ctx.Err(); err != nil { // which an embedded store's reads do not heed
				return nil, err
			}
			for _, text := range c.texts {
				p.checkedBytes += len(text)
			}
			if !p.matcher.Matches(c.texts...) {
				contents[i] = content{}
			}
			if p.checkedBytes >= maxBytes {
				contents = contents[:i+1]
				break
			}
		}
		if p.posts {
			return p.showPosts(ctx, contents)
		}
		return timeline.Map(v, contents, func(c content) (it item) {
			if c.id != 0 {
				it.json, it.users = conversation.Show(v, p.user, c.subject.conv, c.subject.number)
			}
			return it
		}), nil
	})
}

func (p *page) showPosts(ctx context.Context, contents []content) ([]item, error) {
	var ids []timeline.ID
	var indexes []int
	for i, c := range contents {
		if c.id != 0 {
			ids, indexes = append(ids, c.id), append(indexes, i)
		}
	}
	shown, err := p.options.Feeds.Show(ctx, p.user, ids)
	items := make([]item, len(contents))
	for i, post := range shown {
		items[indexes[i]] = item{post.Post, post.Users}
	}
	return items, err
}
