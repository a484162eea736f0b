package feed

import (
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// page is a list of posts being written.
type page struct {
	r            *reader
	items, users []byte
	named        map[string]bool
	size, count  int
	more         bool
	keepsAll     bool          // even a plain repost that adds nothing
	shared       []timeline.ID // the originals of the plain reposts on this page and those before it, oldest first
	ranker       *ranker       // nil unless posts have scores
}

func (r *reader) newPage(size int) *page {
	room := min(size, postChunk)
	return &page{
		r: r, size: size, named: make(map[string]bool, room),
		items: append(make([]byte, 0, 1536+576*room), `{"items":[`...), users: append(make([]byte, 0, 16+64*room), `],"users":{`...),
	}
}

// fill writes posts from the walk until the page is full. It returns the ID that the next page starts below.
func (p *page) fill(w *walk) (before timeline.ID) {
	before, w.wanted = w.passed, max(w.wanted, p.size-p.count+1) // one more tells whether there are more
	for posts := w.next(); len(posts) > 0; posts = w.next() {
		found := len(posts)
		posts = p.withoutNeedlessReposts(posts)
		w.discard(found - len(posts))
		taken := p.addPosts(posts[:min(len(posts), p.size-p.count)])
		if taken > 0 {
			before = posts[taken-1].ID
		}
		p.more = taken < len(posts)
		if p.more {
			return before
		}
	}
	p.more = !w.ended()
	if p.more {
		return w.passed
	}
	return before
}

// withoutNeedlessReposts drops each plain repost of what the reader may not see, or has just been shown a plain repost of.
func (p *page) withoutNeedlessReposts(posts []post.Post) []post.Post {
	var originals []timeline.ID
	for i := range posts {
		if !p.keepsAll && isPlainRepost(&posts[i]) && !slices.Contains(p.shared, posts[i].RepostOf) {
			originals = append(originals, posts[i].RepostOf)
		}
	}
	unshown := map[timeline.ID]bool{}
	p.r.originals = p.r.visiblePosts(distinct(originals))
	for _, original := range p.r.originals {
		unshown[original.ID] = true
	}
	return slices.DeleteFunc(posts, func(one post.Post) bool {
		if p.keepsAll || !isPlainRepost(&one) {
			return false
		}
		isFirst := unshown[one.RepostOf]
		delete(unshown, one.RepostOf)
		return !isFirst
	})
}

// sharedSoFar is what a cursor takes to the next page's shared.
func (p *page) sharedSoFar() []byte {
	const remembered = 100
	return packIDs(p.shared[max(len(p.shared)-remembered, 0):])
}

// addPosts writes as many of the posts as fit, and returns how many that was.
func (p *page) addPosts(posts []post.Post) (written int) {
	cards := p.r.prepare(posts)
	var scores []float64
	if p.ranker != nil {
		scores = p.ranker.scores(posts)
	}
	contents := 0
	for i := 0; i < len(posts) && contents < timeline.MaxPageBytes; i++ {
		contents += len(posts[i].Content)
	}
	p.items = slices.Grow(p.items, contents+contents/8) // growing by appends would copy a page of large posts five times over
	var users []string
	for i, c := range cards {
		if len(p.items)+len(p.users) >= timeline.MaxPageBytes {
			break
		}
		p.items = p.r.appendPost(appendComma(p.items), c)
		if p.ranker != nil {
			p.items = strconv.AppendFloat(append(p.items, `,"score":`...), scores[i], 'g', -1, 64)
		}
		p.items = append(p.items, '}')
		users = c.appendUsers(users[:0])
		p.addUsers(users)
		if isPlainRepost(c.Post) {
			p.shared = append(p.shared, c.RepostOf)
		}
		written++
	}
	p.count += written
	return written
}

func (p *page) addUsers(users []string) {
	for _, user := range users {
		if p.named[user] {
			continue
		}
		p.named[user] = true
		p.users = append(append(appendString(appendComma(p.users), user), ':'), p.r.profile(user)...)
	}
}

// finish closes the page. Only a feed has a head.
func (p *page) finish(cursor, head string) jsontext.Value {
	b := append(append(append(p.items, p.users...), `},"next_cursor":"`...), cursor...)
	b = strconv.AppendBool(append(b, `","has_more":`...), p.more)
	if head != "" {
		b = append(append(append(b, `,"head":"`...), head...), '"')
	}
	return append(b, '}')
}

// Posts are written out by hand: their content is stored as JSON, and a page only has to join it up.

// appendPost writes a post, and leaves its object open.
func (r *reader) appendPost(b []byte, p card) []byte {
	b = appendID(append(b, `{"id":`...), p.ID)
	b = append(append(append(b, `,"feed":"`...), p.Feed...), `","author":`...)
	b = appendString(b, p.Author)
	if p.Team != account.Pool {
		b = appendString(append(b, `,"team":`...), p.Team)
	}
	b = p.CreatedAt().AppendJSON(append(b, `,"created_at":`...))
	b = append(append(b, ','), p.Content[1:len(p.Content)-1]...)
	b = append(b, `,"edited_at":`...)
	if p.EditedAt == 0 {
		b = append(b, "null"...)
	} else {
		b = p.EditedAt.AppendJSON(b)
	}
	b = strconv.AppendUint(append(b, `,"like_count":`...), p.Likes.Count, 10)
	b = strconv.AppendBool(append(b, `,"liked":`...), p.liked)
	b = strconv.AppendUint(append(b, `,"comment_count":`...), p.Comments.Count, 10)
	b = strconv.AppendUint(append(b, `,"repost_count":`...), p.Reposts.Count, 10)
	b = append(b, `,"recent_likes":[`...)
	for _, like := range slices.Backward(p.Likes.Latest) {
		b = appendString(appendComma(b), like.User)
	}
	b = append(b, `],"recent_comments":[`...)
	for _, latest := range p.Comments.Latest {
		if c := post.Comments(p.ID).Event(r.view, latest.Seq); !c.Empty {
			b = append(appendComma(b), timeline.EncodeJSON(r.view, showComment(p.ID, c))...)
		}
	}
	b = append(b, ']')
	if p.Author == r.user && p.Audience != nil {
		b = append(append(b, `,"visibility":`...), timeline.EncodeJSON(r.view, p.Audience.Decode())...)
	}
	if len(p.Mentions) > 0 {
		b = append(append(b, `,"mentions":`...), timeline.EncodeJSON(r.view, p.Mentions)...)
	}
	if p.RepostOf != 0 {
		b = r.appendOriginal(appendID(append(b, `,"repost_of":`...), p.RepostOf), p)
	}
	return b
}

func (r *reader) appendOriginal(b []byte, p card) []byte {
	switch {
	case p.nested:
		return b
	case p.original == nil:
		return append(b, `,"repost":null`...)
	}
	return append(r.appendPost(append(b, `,"repost":`...), *p.original), '}')
}

// showPost returns one post as the reader sees it.
func (r *reader) showPost(id timeline.ID, duplicate bool) (jsontext.Value, error) {
	p, err := r.visiblePost(id)
	if err != nil {
		return nil, err
	}
	return r.writePost(p, duplicate), nil
}

func (r *reader) writePost(p post.Post, duplicate bool) jsontext.Value {
	b := r.appendPost(make([]byte, 0, 320+len(p.Content)), r.prepare([]post.Post{p})[0])
	if duplicate {
		b = append(b, `,"duplicate":true`...)
	}
	return append(b, '}')
}

func appendID(b []byte, id timeline.ID) []byte {
	return append(strconv.AppendUint(append(b, '"'), uint64(id), 10), '"')
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // what is stored was checked to be UTF-8
	return b
}

// appendComma separates an element from the one before it, if there is one.
func appendComma(b []byte) []byte {
	if last := b[len(b)-1]; last == '[' || last == '{' {
		return b
	}
	return append(b, ',')
}
