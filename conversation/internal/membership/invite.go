package membership

import (
	"regexp"
	"slices"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	maxInvites       = 1000
	maxMemberInvites = 20 // of one who is no admin
)

// Invite is a row of its conversation's invites, named by its code. The code starts with the conversation's
// slot, so that it alone leads there.
type Invite struct {
	ID        timeline.ID            `json:"id"`
	Code      string                 `json:"code"`
	Conv      conv.Conv              `json:"conv"`
	CreatedBy string                 `json:"created_by" is:"user"`
	CreatedAt api.Time               `json:"created_at" is:"required"`
	ExpiresAt api.Time               `json:"expires_at"`
	MaxUses   uint64                 `json:"max_uses" doc:"0 is any number."`
	Uses      uint64                 `json:"uses"`
	Duplicate bool                   `json:"duplicate,omitzero"`
	Unknown   timeline.UnknownFields `json:",embed"`
}

// IsGood reports whether it exists, and is neither expired nor used up.
func (i Invite) IsGood(now time.Time) bool {
	return i.Code != "" && (i.ExpiresAt == 0 || i.ExpiresAt > api.TimeOf(now)) && (i.MaxUses == 0 || i.Uses < i.MaxUses)
}

// Check refuses a new invitation that has expired or is past a limit. The others are decoded, and those of no more
// use dropped, only if there are enough of them to reach one.
func (i Invite) Check(tx *timeline.Tx, maker Member) error {
	limit := maxInvites
	if maker.Role < RoleAdmin {
		limit = maxMemberInvites
	}
	var others []Invite
	if len(tx.Scan(Invites(i.Conv).Prefix("", limit))) == limit {
		others = EndInvites(tx, i.Conv)
	}
	own := 0
	for _, other := range others {
		if other.CreatedBy == i.CreatedBy {
			own++
		}
	}
	switch {
	case !i.IsGood(tx.Now()):
		return problem.Invalid.Errorf("expires_at must be in the future")
	case len(others) >= maxInvites:
		return problem.Invalid.Errorf("a conversation may have at most %d invitations", maxInvites)
	case maker.Role < RoleAdmin && own >= maxMemberInvites:
		return problem.Invalid.Errorf("a member may have at most %d invitations", maxMemberInvites)
	}
	return nil
}
func (Invite) Schema() api.Schema { return api.Schema{Name: "Invite"} }

func Invites(c conv.Conv) timeline.Partition { return c.Owner.Part("invites") }

func AllInvites(s timeline.Source, c conv.Conv) (all []Invite) {
	for _, row := range s.Scan(Invites(c).Prefix("", maxInvites)) {
		all = append(all, timeline.DecodeJSON[Invite](s, row.Value))
	}
	return all
}

var CodePattern = regexp.MustCompile(`^[0-9a-v]{2}[a-z2-7]{26}$`)

// CodeKey names the record of which conversation a code is for.
func CodeKey(code string) timeline.Key {
	return timeline.Partition(code).Slot().Owner("invites").Lookup(code)
}

var ErrNoInvite = problem.NotFound.Errorf("there is no such invitation; it may be spent, expired or removed")

func FindInvite(s timeline.Source, code string, now time.Time) (Invite, error) {
	found := storedInvite(s, code)
	if !found.IsGood(now) || IsOutsider(s, found.Conv, found.CreatedBy) {
		return Invite{}, ErrNoInvite
	}
	return found, nil
}

// HasAccepted returns an invitation, even one that is spent, if the user is a member of its conversation already.
func HasAccepted(s timeline.Source, code, user string) (found Invite, isMember bool) {
	if found = storedInvite(s, code); found.Code != "" {
		_, isMember = Find(s, found.Conv, user)
	}
	return found, isMember
}

func storedInvite(s timeline.Source, code string) (found Invite) {
	if CodePattern.MatchString(code) && s.Get(CodeKey(code)) != nil {
		found, _ = timeline.GetJSON[Invite](s, Invites(conv.ParseStored(s, string(s.Get(CodeKey(code))))).Key(code))
	}
	return found
}

func DropInvite(tx *timeline.Tx, c conv.Conv, code string) {
	tx.Delete(Invites(c).Key(code))
	tx.Delete(CodeKey(code))
}

// EndInvites drops those that are of no more use, or whose makers have lost the right to invite, and returns the rest.
func EndInvites(tx *timeline.Tx, c conv.Conv) []Invite {
	return slices.DeleteFunc(AllInvites(tx, c), func(i Invite) bool {
		maker, isMember := Find(tx, c, i.CreatedBy)
		ended := !i.IsGood(tx.Now()) || !isMember || !MayInvite(tx, c, maker)
		if ended {
			DropInvite(tx, c, i.Code)
		}
		return ended
	})
}

func MayInvite(s timeline.Source, c conv.Conv, m Member) bool {
	return m.Role >= RoleAdmin || c.Settings(s).Invite == conv.Members
}
