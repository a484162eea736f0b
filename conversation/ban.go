package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxBans = 100_000

// bans has a row for each user who is kept out, until the ban is removed.
func (c conv) bans() timeline.Partition { return c.owner.Part("bans") }

type ban struct {
	until api.Time // 0 for good
	Later codec.Rest
}

func (b ban) holds(now time.Time) bool { return b.until == 0 || b.until > api.TimeOf(now) }

func (c conv) isBanned(tx *timeline.Tx, user string) bool {
	if c.settings(tx).Bans == 0 {
		return false
	}
	record := tx.Get(c.bans().Key(user))
	return record != nil && codec.Decode[ban](record).holds(tx.Now())
}

type banItem struct {
	User  string   `json:"user" is:"user"`
	Until api.Time `json:"until" doc:"Null if it is for good."`
}

type banRequest struct {
	memberRequest
	Until api.Time `json:"until" doc:"When it ends by itself. Without it, that is never."`
}

type banCommand struct {
	actor
	Target string   `json:"target"`
	Until  api.Time `json:"until,omitzero"`
}

func (s *Service) beginBan(ctx context.Context, caller api.Caller, r *banRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, r.memberRequest)
	if err == nil && r.Until != 0 && r.Until <= api.TimeOf(time.Now()) {
		err = problem.Invalid.Errorf("until must be in the future")
	}
	return s.addBan.Bind(&banCommand{in.actor, r.User, r.Until}), err
}

func (s *Service) runBan(tx *timeline.Tx, in *banCommand) (banItem, error) {
	c, key := in.Conv, in.Conv.bans().Key(in.Target)
	caller, err := in.admin(tx, "ban")
	if err != nil {
		return banItem{}, err
	}
	target, isMember := c.findMember(tx, in.Target)
	switch isNew := tx.Get(key) == nil; {
	case caller.Role <= target.Role:
		return banItem{}, problem.Forbidden.Errorf("an admin may ban members, and only the owner may ban an admin")
	case isNew && c.settings(tx).Bans >= maxBans:
		return banItem{}, problem.Invalid.Errorf("a conversation may have at most %d bans", maxBans)
	case isNew:
		c.changeSettings(tx, func(set *settings) { set.Bans++ })
		s.noteStranger(tx, c, in.Target)
	}
	record := codec.Decode[ban](tx.Get(key))
	record.until = in.Until
	tx.Put(key, codec.Encode(record))
	c.dropRequest(tx, in.Target)
	if isMember {
		s.remove(tx, in.actor, []string{in.Target}, "removed", nil)
	}
	return banItem{in.Target, in.Until}, nil
}

func (s *Service) beginUnban(ctx context.Context, caller api.Caller, r *memberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, *r)
	return s.removeBan.Bind(in), err
}

func runUnban(tx *timeline.Tx, in *memberCommand) (api.Empty, error) {
	_, err := in.admin(tx, "lift a ban")
	if err == nil {
		in.Conv.dropBan(tx, in.Target)
	}
	return api.Empty{}, err
}

func (c conv) dropBan(tx *timeline.Tx, user string) {
	if key := c.bans().Key(user); c.settings(tx).Bans > 0 && tx.Get(key) != nil {
		tx.Delete(key)
		c.changeSettings(tx, func(set *settings) { set.Bans-- })
	}
}

func (s *Service) listBans(ctx context.Context, caller api.Caller, r *convListRequest) (list api.List[banItem], _ error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[banItem], error) {
		if _, err := who.admin(v, "see the bans"); err != nil {
			return list, err
		}
		list, err := api.Rows(v, api.CursorsOf[string]("bans", r.Conv, who.User), r.Page, who.Conv.bans(), func(row timeline.Row) (banItem, int) {
			b := codec.Decode[ban](row.Value)
			if !b.holds(time.Now()) {
				return banItem{}, 0
			}
			return banItem{row.Row, b.until}, account.Size(v, row.Row)
		})
		list.Users = account.ProfilesOf(v, list.Items, func(b banItem) string { return b.User })
		return list, err
	})
}
