package push

import (
	"cmp"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/push/internal/provider"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// Activity is pushed from its user's sync timeline, whose events say on each read whether they may still be shown.

const plainActivity = "New activity"

// activityEvents are the types of sync event that may be pushed.
var activityEvents = []string{"post.activity", "post.referral", "friend.updated", "follower.requested"}

// activityBodies has the kinds that are pushed, and what each says.
var activityBodies = map[string]string{
	"like": "Liked your post", "comment": "Commented on your post", "reply": "Replied to your comment", "mention": "Mentioned you",
	"friend_request": "Sent you a friend request", "follow_request": "Asked to follow you",
}

// activityData has the fields of those events.
type activityData struct {
	Kind    string `json:"kind"`
	User    string `json:"user"`
	Post    string `json:"post"`
	State   string `json:"state"`
	Comment struct {
		Text string `json:"text"`
	} `json:"comment"`
}

func composeActivity(s timeline.Source, events *imsync.Service, user string, d device, it item, p provider.Push) (provider.Push, bool) {
	name, data := events.Event(s, user, it.Seq)
	if data == nil {
		return p, false
	}
	a := timeline.DecodeJSON[activityData](s, data)
	switch {
	case name == "follower.requested":
		a.Kind = "follow_request"
	case name == "friend.updated" && a.State == "incoming":
		a.Kind = "friend_request"
	}
	body, pushed := activityBodies[a.Kind]
	actor, _ := account.Get(s, a.User)
	p.Title, p.Body, p.Activity, p.User, p.Post = cmp.Or(actor.Name, a.User), plainActivity, a.Kind, a.User, a.Post
	if d.Preview {
		p.Body = cmp.Or(a.Comment.Text, body)
	}
	if d.wants(messagesTopic) {
		p.Badge = conversation.TotalUnread(s, user)
	}
	return p, pushed
}
