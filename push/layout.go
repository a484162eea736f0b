package push

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/push/internal/provider"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// All that the package stores.
//
//	owner                rows
//	user                 "devices": []device, by name; "push/<device>": queue
//	push-token:<digest>  "holder": who registered the token last
//	<slot> push          "users": how many in the slot have devices; "switch": switchState
//	                     timeline "pushes": changes; "sorting", while a job is sorting them
//	push-key             "vapid": provider.VAPIDKey

const (
	devicesRow  = "devices"
	queuePrefix = "push/"
	tokenPrefix = "push-token:"
	usersRow    = "users"
)

func devicesKey(user string) timeline.Key     { return account.Owner(user).Key(devicesRow) }
func queueKey(user, name string) timeline.Key { return account.Owner(user).Key(queuePrefix + name) }
func tokenOwner(digest string) timeline.Owner { return timeline.NewOwner(tokenPrefix + digest) }
func holderKey(digest string) timeline.Key    { return tokenOwner(digest).Key("holder") }
func vapidKeyKey() timeline.Key               { return timeline.NewOwner("push-key").Key("vapid") }

// slotOwners spares each message the making of a name.
var slotOwners = func() (all [timeline.Slots]timeline.Owner) {
	for slot := range timeline.Slot(timeline.Slots) {
		all[slot] = slot.Owner("push")
	}
	return all
}()

func usersKey(slot timeline.Slot) timeline.Key   { return slotOwners[slot].Key(usersRow) }
func switchKey(slot timeline.Slot) timeline.Key  { return slotOwners[slot].Key("switch") }
func sortingKey(slot timeline.Slot) timeline.Key { return slotOwners[slot].Key("sorting") }

func usersIn(s timeline.Source, slot timeline.Slot) int64 {
	return codec.Decode[int64](s.Get(usersKey(slot)))
}

type device struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
	// Token is the endpoint, for Web Push.
	Token   string `json:"token"`
	P256DH  string `json:"p256dh,omitzero"`
	Auth    string `json:"auth,omitzero"`
	Preview bool   `json:"preview,omitzero"`
	// Topics is nil for the default.
	Topics []string `json:"topics,omitempty"`
	// Registration is new with each device.put.
	Registration timeline.ID `json:"registration,omitzero"`
	// RevokedThrough is the account's at the registration. A later revocation changes that, and so ends the device.
	RevokedThrough int64                  `json:"revoked_through,omitzero"`
	Unknown        timeline.UnknownFields `json:",embed"`
}

func (d device) address() provider.Address {
	return provider.Address{Token: d.Token, P256DH: d.P256DH, Auth: d.Auth, Registered: d.Registration.Time()}
}

func (d device) digest() string {
	token := d.Token
	if d.Provider == apns || d.Provider == apnsVoIP { // which is hexadecimal
		token = strings.ToLower(token)
	}
	sum := sha256.Sum256([]byte(d.Provider + "\x00" + token))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// hasBadge is false for a browser, which must show an alert for every push.
func (d device) hasBadge() bool { return d.Provider != webPush && d.wants(messagesTopic) }

// The topics. That of messages includes notices, calls and the badge.
const (
	messagesTopic = "messages"
	activityTopic = "activity"
)

func (d device) topics() []string {
	if len(d.Topics) == 0 {
		return []string{messagesTopic}
	}
	return d.Topics
}

func (d device) wants(topic string) bool { return slices.Contains(d.topics(), topic) }

// takes reports whether an item is for the device.
func (d device) takes(it item) bool {
	switch {
	case !d.carries(it.Type):
		return false
	case it.Type == activityItem:
		return d.wants(activityTopic)
	case it.Type == badgeItem:
		return d.hasBadge()
	}
	return d.wants(messagesTopic)
}

// storedDevices includes those that have ended and are not yet cleared away.
func storedDevices(s timeline.Source, user string) []device {
	all, _ := timeline.GetJSON[[]device](s, devicesKey(user))
	return all
}

func findDevice(s timeline.Source, user, name string) (device, bool) {
	for _, d := range storedDevices(s, user) {
		if d.Name == name {
			return d, true
		}
	}
	return device{}, false
}

// liveDevices leaves out those that were revoked, or whose tokens are another's. It reads other slots.
func liveDevices(s timeline.Source, user string) []device {
	return slices.DeleteFunc(storedDevices(s, user), func(d device) bool { return d.revoked(s, user) || !d.heldBy(s, user) })
}

func (d device) revoked(s timeline.Source, user string) bool {
	a, _ := account.Get(s, user)
	return a.RevokedThrough != d.RevokedThrough
}

func (d device) heldBy(s timeline.Source, user string) bool {
	h := holderOf(s, d.digest())
	return h.User == user && h.Device == d.Name
}

func isBanned(s timeline.Source, user string) bool {
	a, _ := account.Get(s, user)
	return a.IsBanned(time.Now())
}

// holder is one registration of a token.
type holder struct {
	User         string      `json:"user"`
	Device       string      `json:"device"`
	Registration timeline.ID `json:"registration"`
}

func holderOf(s timeline.Source, digest string) holder {
	return codec.Decode[holder](s.Get(holderKey(digest)))
}

func (h holder) sameDevice(other holder) bool {
	return h.User == other.User && h.Device == other.Device
}
