package feed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

func (r *rig) decode(encoded jsontext.Value, err error) (shown shownPost) {
	r.t.Helper()
	testenv.Must(r.t, err)
	testenv.Must(r.t, json.Unmarshal(encoded, &shown))
	return shown
}

func (r *rig) get(user string, id timeline.ID) shownPost {
	r.t.Helper()
	return r.decode(r.showPost(r.t.Context(), user, createResult{ID: id}))
}

func (r *rig) like(user string, id timeline.ID, liked bool) shownPost {
	r.t.Helper()
	return r.decode(r.liking(liked)(r.t.Context(), api.Caller{User: user}, &postRequest{id}))
}

func (r *rig) comment(user string, id timeline.ID, text string) timeline.ID {
	r.t.Helper()
	added, err := r.addComment(r.t.Context(), api.Caller{User: user}, &addCommentRequest{postRequest: postRequest{id}, Text: text})
	testenv.Must(r.t, err)
	return added.ID
}

func (r *rig) hide(user string, hidden bool) {
	r.commit(func(tx *timeline.Tx) { account.Put(tx, user, account.Account{Hidden: hidden}) })
}

// stored returns a post's record, which imserver check must find right.
func (r *rig) stored(id timeline.ID) post.Post {
	r.t.Helper()
	p, err := timeline.Read(r.t.Context(), r.db, func(v *timeline.View) (post.Post, error) {
		p, _ := post.Get(v, id)
		if findings := checkCounts(v, p); len(findings) > 0 {
			return p, errors.New(findings[0].What)
		}
		return p, nil
	})
	testenv.Must(r.t, err)
	return p
}

func (r *rig) friendsOf(author string, n int) (friends []string) {
	for i := range n {
		friends = append(friends, fmt.Sprintf("friend %03d", i))
		r.relate(author, friends[i], relation.Befriends, relation.Befriends)
	}
	return friends
}

func TestALikeOfAMomentWritesAConstantAmount(t *testing.T) {
	r := newRig(t, 100)
	id := r.post("ann", post.Moments, "hi")
	var written []int64
	for hundred := range slices.Chunk(r.friendsOf("ann", 400), 100) {
		before := r.disk.written.Load()
		for _, friend := range hundred {
			r.like(friend, id, true)
		}
		written = append(written, r.disk.written.Load()-before)
	}
	if written[3] > written[1]*11/10 || r.get("ann", id).LikeCount != 400 {
		t.Errorf("each hundred likes wrote %v bytes, and %d are counted", written, r.get("ann", id).LikeCount)
	}
}

func TestAMomentsLikesStayRight(t *testing.T) {
	testenv.Slow(t)
	r := newRig(t, 100)
	id, friends := r.post("ann", post.Moments, "hi"), r.friendsOf("ann", 90)
	for _, friend := range friends[1:30] {
		r.relate(friends[0], friend, relation.Befriends, relation.Befriends)
	}
	random := rand.New(rand.NewPCG(1, 0))
	var likers []string // newest first
	for step := range 600 {
		friend := friends[random.IntN(len(friends))]
		if step > 400 && len(likers) > 0 && random.IntN(3) > 0 {
			friend = likers[0]
		}
		at := slices.Index(likers, friend)
		if at < 0 {
			likers = slices.Insert(likers, 0, friend)
		} else {
			likers = slices.Delete(likers, at, at+1)
		}
		r.like(friend, id, at < 0)
		known := slices.DeleteFunc(slices.Clone(likers), func(liker string) bool { return liker >= friends[30] })
		for reader, want := range map[string][]string{"ann": likers, friends[0]: known} {
			got := r.get(reader, id)
			if int(got.LikeCount) != len(want) || !slices.Equal(got.RecentLikes, want[:min(len(want), 10)]) || got.Liked != slices.Contains(want, reader) {
				t.Fatalf("at step %d %s sees %+v, want %v", step, reader, got, want)
			}
		}
		r.stored(id)
	}
}

func TestAHiddenUserIsShownToThemselfAlone(t *testing.T) {
	for _, feed := range []post.Feed{post.Home, post.Moments} {
		r, ctx, ann := newRig(t, 100), t.Context(), api.Caller{User: "ann"}
		r.relate("ann", "troll", relation.Befriends|relation.Follows, relation.Befriends)
		anns, trolls := r.post("ann", feed, "hi"), r.post("troll", feed, "boo")
		for range 3 {
			r.comment("ann", anns, "mine")
		}
		r.like("troll", anns, true)
		rude := r.comment("troll", anns, "boo")
		r.hide("troll", true)

		shown, err := r.Show(ctx, "ann", []timeline.ID{trolls, anns})
		likes, _ := r.listLikes(ctx, ann, &responsesRequest{postRequest: postRequest{anns}})
		comments, _ := r.listComments(ctx, ann, &responsesRequest{postRequest: postRequest{anns}})
		page, _ := r.listFeed(ctx, ann, &feedRequest{Feed: feed})
		posts, _ := r.listPosts(ctx, ann, &postsRequest{User: "troll", Feed: feed})
		if all := fmt.Sprintf("%s %v %v %s %s", shown, likes, comments, page, posts); err != nil || strings.Contains(all, "troll") || !strings.Contains(all, "mine") {
			t.Errorf("%s, %v", all, err)
		}
		if got := r.get("ann", anns); got.LikeCount != 0 || got.CommentCount != 3 || len(got.RecentComments) != 3 {
			t.Errorf("ann sees %+v", got)
		}
		if _, err := r.ShowComment(ctx, "ann", anns, rude); !problem.NotFound.Is(err) {
			t.Errorf("the comment gave %v", err)
		}
		if got := r.get("troll", anns); got.LikeCount != 1 || got.CommentCount != 4 || r.read("troll", feed, 10)[0] != trolls {
			t.Errorf("the troll sees %+v", got)
		}

		r.hide("troll", false)
		if _, err := r.ShowComment(ctx, "ann", anns, rude); err != nil || r.get("ann", anns).LikeCount != 1 || len(r.read("ann", feed, 10)) != 2 {
			t.Errorf("undoing it left something hidden: %v", err)
		}
	}
}

func TestAResendIsADuplicateWhateverTheHookSays(t *testing.T) {
	r := newRig(t, 100)
	id := r.post("ann", post.Home, "hi")
	for name, write := range map[string]func(c api.Caller, clientID, text string) (shownPost, error){
		"post": func(c api.Caller, clientID, text string) (shownPost, error) {
			c.Vetting.Original = fmt.Appendf(nil, `{"client_id":%q,"feed":"home","text":"call 555"}`, clientID)
			encoded, err := r.createPost(t.Context(), c, &createRequest{ClientID: api.ClientID{ClientID: &clientID}, Feed: post.Home, content: content{Text: text}})
			if err != nil {
				return shownPost{}, err
			}
			return r.decode(encoded, nil), nil
		},
		"comment": func(c api.Caller, clientID, text string) (shownPost, error) {
			c.Vetting.Original = fmt.Appendf(nil, `{"client_id":%q,"post":"%s","text":"call 555"}`, clientID, id)
			added, err := r.addComment(t.Context(), c, &addCommentRequest{postRequest: postRequest{id}, ClientID: api.ClientID{ClientID: &clientID}, Text: text})
			return shownPost{content: content{Text: added.Text}, Duplicate: added.Duplicate}, err
		},
	} {
		refusing := api.Caller{User: "ann", Vetting: &api.Vetting{Refusal: problem.Forbidden.Errorf("no")}}
		allowing := api.Caller{User: "ann", Vetting: &api.Vetting{}}
		if _, err := write(refusing, "c", "call 555"); !problem.Forbidden.Is(err) {
			t.Errorf("a refused %s gave %v", name, err)
		}
		for i, c := range []api.Caller{allowing, allowing, refusing} {
			if got, err := write(c, "c", fmt.Sprint("version ", i)); err != nil || got.Text != "version 0" || got.Duplicate != (i > 0) {
				t.Errorf("%s %d gave %+v, %v", name, i, got, err)
			}
		}
	}
}

func TestDigestsAreThoseOfFormat1(t *testing.T) {
	d := draft{Author: "ann", Feed: post.Home, ClientID: "c", Content: content{Text: "hi"}}
	const sent = `{"author":"ann","feed":"home","client_id":"c","content":{"text":"hi","custom":null,"attachments":[]},"audience":{}}`
	if d.digest() != timeline.DigestOf([]byte(sent)) {
		t.Error("a post's has changed")
	}
	if (post.Comment{Author: "ann", Text: "hi", ClientID: "c", ReplyTo: 5}).Digest() != timeline.DigestOf([]byte("\x03ann\x02hi\x01c\x05")) {
		t.Error("a comment's has changed")
	}
}
