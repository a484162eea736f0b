package push

import (
	"cmp"
	"time"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/notice"
	"github.com/imserver/imserver/push/internal/provider"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// maxAge is how long a push is worth trying, and then worth keeping for a device that is away, unless what it
// shows expires sooner.
const maxAge = 24 * time.Hour

// What an alert says in place of text that it may not show, or that there is none of.
const (
	plainMessage = "New message"
	plainNotice  = "New notice"
)

// pushedContent returns a message, and whether it is of a sort that is pushed.
func pushedContent(s timeline.Source, conv string, seq uint64) (conversation.Content, bool) {
	content, readable := conversation.ContentOf(s, conv, seq)
	return content, readable && (content.System == "" || content.System == "app")
}

// awaits reports whether a user has yet to see a message, and wants to hear of it.
func awaits(standing conversation.Standing) bool {
	return standing.MaySee && !standing.Seen && !standing.Request && standing.Notified
}

// compose reads an item as its user may see it now, and reports whether there is still anything to tell.
// shown is the badge that the device has.
func compose(s timeline.Source, events *imsync.Service, user string, d device, it item, shown uint64) (p provider.Push, due bool) {
	p.Expires = it.ID.Time().Add(maxAge)
	if isBanned(s, user) || !d.takes(it) {
		return p, false
	}
	switch it.Type {
	case messageItem:
		return composeMessage(s, user, d, it, p)
	case noticeItem:
		return composeNotice(s, user, d, it, p)
	case activityItem:
		return composeActivity(s, events, user, d, it, p)
	case badgeItem:
		p.Badge, p.BadgeOnly = conversation.TotalUnread(s, user), true
		return p, p.Badge != shown
	}
	return p, false
}

func composeMessage(s timeline.Source, user string, d device, it item, p provider.Push) (provider.Push, bool) {
	content, pushed := pushedContent(s, it.Conv, it.Seq)
	if !pushed || !awaits(conversation.StandingOf(s, user, it.Conv, it.Seq)) {
		return p, false
	}
	var sender string
	if content.From != "" {
		if relation.Get(s, user, content.From).Mine.Has(relation.Blocks) {
			return p, false
		}
		a, _ := account.Get(s, content.From)
		sender = cmp.Or(a.Name, content.From)
	}
	group := conversation.NameOf(s, it.Conv)
	p.Title, p.Body = cmp.Or(group, sender, plainMessage), plainMessage
	p.Conv, p.Seq, p.Badge = it.Conv, it.Seq, conversation.TotalUnread(s, user)
	p.Expires = sooner(p.Expires, content.ExpiresAt)
	if !d.Preview {
		return p, true
	}
	text := content.Text
	if text == "" && len(content.Attachments) > 0 {
		text = content.Attachments[0].Name
	}
	p.Body = cmp.Or(text, plainMessage)
	if group != "" && sender != "" {
		p.Body = sender + ": " + p.Body
	}
	return p, true
}

func composeNotice(s timeline.Source, user string, d device, it item, p provider.Push) (provider.Push, bool) {
	n, unread := notice.Unread(s, user, it.Seq)
	if !unread {
		return p, false
	}
	p.Title, p.Notice, p.Badge = plainNotice, n.ID.String(), conversation.TotalUnread(s, user)
	if d.Preview {
		p.Title, p.Body = cmp.Or(n.Title, plainNotice), n.Text
	}
	p.Expires = sooner(p.Expires, n.ExpiresAt)
	return p, true
}

// sooner ends a push no later than what it shows, whose expiry is zero if it has none.
func sooner(push time.Time, shown api.Time) time.Time {
	if shown != 0 && shown.Time().Before(push) {
		return shown.Time()
	}
	return push
}
