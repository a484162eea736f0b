package e2e

import (
	"path"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
)

func TestAPostIsSharedOnceOverPagesAndCountedOnceForEachUser(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice, bob, cy, reader := s.User("alice"), s.User("bob"), s.User("cy"), s.User("reader")
	follow(reader, bob)
	follow(reader, cy)
	original := publish(alice, "home", "first")
	publish(bob, "home", "oldest")
	var bobs []string
	for range 3 {
		bobs = append(bobs, repost(bob, original).At("id").Str())
	}
	publish(cy, "home", "between")
	repost(cy, original)
	s.Settle()
	for _, list := range []string{"/v1/feeds/home?limit=1", "/v1/feeds/home?limit=1&ranking=top"} {
		if all := reader.All(list); len(all) != 3 {
			t.Errorf("%s has %v", list, all)
		}
	}
	for i, want := range []int{2, 2, 1} {
		Expect(t, alice.Get(original), M{"repost_count": 2})
		bob.Do("DELETE", "/v1/posts/"+bobs[i], nil)
		Expect(t, alice.Get(original), M{"repost_count": want})
	}
	alice.Do("DELETE", original, nil)
	expectTexts(t, reader, "/v1/feeds/home", "between", "oldest")
}

func TestActivityCountsPeopleApartFromComments(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice, bob, cy := s.User("alice"), s.User("bob"), s.User("cy")
	comments := publish(alice, "home", "first") + "/comments"
	expect := func(count, people int) {
		t.Helper()
		s.Settle()
		Expect(t, alice.Get("/v1/activity").At("items", 0), M{"count": count, "user_count": people})
	}
	cys := cy.Post(comments, M{"text": "early"}).At("id").Str()
	for n := range 12 {
		bob.Post(comments, M{"text": "again"})
		if n == 1 {
			expect(3, 2)
		}
	}
	expect(13, 2)
	cy.Do("DELETE", path.Join(comments, cys), nil)
	expect(12, 1)
}

func TestAcceptingASpentInvitationAgainSucceedsForItsUserAlone(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice, bob := s.User("alice"), s.User("bob")
	conv := alice.Post("/v1/groups", M{"name": "club"}).At("conv").Str()
	invite := "/v1/invites/" + alice.Post(Path("/v1/conversations/%s/invites", conv), M{"max_uses": 1}).At("code").Str()
	for range 2 {
		Expect(t, bob.Post(invite, nil), M{"conv": conv})
	}
	s.User("cy").Fails("not_found", "POST", invite, nil)
	alice.Do("DELETE", Path("/v1/conversations/%s/members/bob", conv), nil)
	bob.Fails("not_found", "POST", invite, nil)
}
