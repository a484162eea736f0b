package push_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/user/account"
)

func TestTheLevelOfNotificationDecidesPushes(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option)
	ann, ben := s.User("ann"), s.User("ben")
	f.register(ben, "apns", "phone")
	for _, kind := range []string{"groups", "channels"} {
		conv := ann.Post("/v1/"+kind, M{"members": []string{"ben"}}).At("conv").Str()
		for _, c := range []struct {
			set    M
			pushed []string
		}{
			{M{"notify": "none"}, nil},
			{M{"notify": "mentions"}, []string{"named", "everyone"}},
			{M{"notify": "all"}, []string{"plain", "named", "everyone"}},
			{M{"snoozed_until": "2999-01-01T00:00:00Z"}, []string{"named", "everyone"}},
		} {
			ben.Do("PATCH", "/v1/conversations/"+conv, c.set)
			ann.Post("/v1/messages", M{"conv": conv, "text": "plain"})
			ann.Post("/v1/messages", M{"conv": conv, "text": "named", "mentions": []string{"ben"}})
			ann.Post("/v1/messages", M{"conv": conv, "text": "everyone", "mention_all": true})
			tell(ann, "ben", "last")
			expectAlerts(t, f, "phone", append(c.pushed, "last")...)
		}
	}
}

func TestAMentionOfEveryoneReachesAllOfALargeChannel(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option)
	var users []string
	var lines strings.Builder
	for i := range 1100 {
		users = append(users, fmt.Sprintf("u%04d", i))
		fmt.Fprintf(&lines, `{"user":%q}`+"\n", users[i])
	}
	s.Admin().Post("/v1/admin/import", lines.String())
	ann := s.User("ann")
	conv := ann.Post("/v1/channels", M{"members": users}).At("conv").Str()
	sample := []string{users[0], users[75], users[76], users[587], users[588], users[1099]} // the edges of the pages
	for _, user := range sample {
		f.register(s.User(user), "apns", user)
	}
	ann.Post("/v1/messages", M{"conv": conv, "text": "everyone", "mention_all": true})
	for _, user := range sample {
		expectAlerts(t, f, user, "everyone")
	}
}

func TestTheBadgeFollowsTheTotal(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, change := range map[string]func(ann, ben *Client, conv string, await func(int)){
		"leaving":  func(_, ben *Client, conv string, _ func(int)) { ben.Do("DELETE", conv+"/members/ben", nil) },
		"a recall": func(ann, _ *Client, conv string, _ func(int)) { ann.Do("DELETE", conv+"/messages/2", nil) },
		"muting":   func(_, ben *Client, conv string, _ func(int)) { ben.Do("PATCH", conv, M{"muted": true}) },
		"a snooze that ends": func(_, ben *Client, conv string, await func(int)) {
			ben.Do("PATCH", conv, M{"snoozed_until": "2999-01-01T00:00:00Z"})
			await(0)
			ben.Do("PATCH", conv, M{"snoozed_until": time.Now().Add(300 * time.Millisecond)})
			await(1)
			ben.Post(conv+"/read", M{"seq": 2})
		},
	} {
		for how, rollAbove := range map[string]uint64{"pushed": 2, "owed": 1} {
			t.Run(name+", "+how, func(t *testing.T) {
				t.Parallel()
				f := newFakes(t)
				s := Start(t, f.option, func(c *Config) { c.Test.RollCalls.Above = rollAbove })
				ann, ben := s.User("ann"), s.User("ben")
				f.register(ben, "apns", "phone")
				group := ann.Post("/v1/groups", M{"members": []string{"ben"}}).At("conv").Str()
				ben.Do("PATCH", "/v1/conversations/"+group, M{"notify": "none"})
				ann.Post("/v1/messages", M{"conv": group, "text": "no alert"})
				await := func(badge int) { Expect(t, awaitBadge(f, "phone", badge).body, M{"aps": M{"alert": nil}}) }
				await(1)
				change(ann, ben, "/v1/conversations/"+group, await)
				await(0)
			})
		}
	}
}

func TestActivityIsPushedToTheDevicesThatAskForIt(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, Sharded, f.option)
	ann, ben, cat := s.User("ann"), s.User("ben"), s.User("cat")
	f.register(ben, "apns", "plain")
	ben.Fails("invalid", "PUT", "/v1/devices/social", M{"provider": "apns", "token": "social", "topics": []string{"weather"}})
	ben.Do("PUT", "/v1/devices/social", M{"provider": "apns", "token": "social", "topics": []string{"activity"}})
	ben.Do("PUT", "/v1/devices/shy", M{"provider": "fcm", "token": "shy", "topics": []string{"activity"}, "preview": false})
	Expect(t, ben.Get("/v1/devices").At("items"), []M{{"topics": []string{"messages"}}, {}, {"topics": []string{"activity"}}})
	post := ben.Post("/v1/posts", M{"feed": "home", "text": "mine"}).At("id").Str()
	expect := func(kind, body string, post any) {
		t.Helper()
		Expect(t, f.alert("social").body, M{"aps": M{"alert": M{"title": "ann", "body": body}, "mutable-content": 1}, "activity": kind, "user": "ann", "post": post})
		Expect(t, f.alert("shy").body, M{"notification": M{"body": "New activity"}, "data": M{"activity": kind}})
	}
	tell(ann, "ben", "a message")
	ben.Do("PUT", "/v1/friends/cat", nil) // his own request
	ann.Do("PUT", "/v1/posts/"+post+"/like", nil)
	expect("like", "Liked your post", post)
	ann.Post("/v1/posts/"+post+"/comments", M{"text": "nice"})
	expect("comment", "nice", post)
	expect("mention", "Mentioned you", ann.Post("/v1/posts", M{"feed": "home", "text": "hi", "mentions": []string{"ben"}}).At("id"))

	release := f.hold("social", "shy")
	ann.Do("PUT", "/v1/friends/ben", nil)
	f.awaitHeld(2)
	cat.Do("PUT", "/v1/posts/"+post+"/like", nil)
	ben.Do("PUT", "/v1/blocks/cat", nil)
	release()
	expect("friend_request", "Sent you a friend request", nil)
	ben.Do("PATCH", "/v1/me", M{"privacy": M{"follows": "request"}})
	ann.Do("PUT", "/v1/users/ben/follow", nil)
	expect("follow_request", "Asked to follow you", nil)

	tell(ann, "ben", "another")
	expectAlerts(t, f, "plain", "a message", "another")
}

func TestAMissedCallRaisesTheBadgeAndLeavesTheCallersDraft(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option)
	ann, ben := s.User("ann"), s.User("ben")
	f.register(ben, "apns", "phone")
	ann.Do("PATCH", "/v1/conversations/conv:ann:ben", M{"draft": "call me"})
	ann.Do("DELETE", "/v1/calls/"+ann.Post("/v1/calls", M{"to": "ben", "device": "laptop"}).At("id").Str(), nil)
	awaitBadge(f, "phone", 1)
	Expect(t, ann.Get("/v1/conversations/conv:ann:ben"), M{"last_seq": 1, "draft": "call me"})
}

func TestANoticeThatMostAreOwedIsPushedToThoseWithADevice(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option)
	var neighbours []string
	for i := 0; len(neighbours) < 20; i++ {
		if user := fmt.Sprint("n", i); account.Slot(user) == 1 {
			neighbours = append(neighbours, user)
		}
	}
	s.Admin().Post("/v1/admin/tags/all/users?create=true", M{"add": neighbours})
	f.register(s.User(neighbours[3]), "apns", "phone")
	for _, text := range []string{"quiet", "loud"} {
		s.Admin().Post("/v1/admin/notices", M{"text": text, "push": text == "loud", "audience": M{"all": true}})
		s.Settle()
	}
	expectAlerts(t, f, "phone", "loud")
	for _, user := range neighbours[2:5] {
		Expect(t, s.User(user).Get("/v1/notices"), M{"items": []M{{"text": "loud"}, {"text": "quiet"}}})
	}
}
