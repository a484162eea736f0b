package conversation

import (
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type banItem struct {
	User  string   `json:"user" is:"user"`
	Until api.Time `json:"until" doc:"Null if it is for good."`
}

type banRequest struct {
	memberRequest
	Until api.Time `json:"until" doc:"When it ends by itself. Without it, that is never."`
}

type banCommand struct {
	membership.Actor
	Target string   `json:"target"`
	Until  api.Time `json:"until,omitzero"`
}

func (s *Service) beginBan(ctx context.Context, caller api.Caller, r *banRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, r.memberRequest)
	if err == nil && r.Until != 0 && r.Until <= api.TimeOf(time.Now()) {
		err = problem.Invalid.Errorf("until must be in the future")
	}
	return s.addBan.Bind(&banCommand{in.Actor, r.User, r.Until}), err
}

func (s *Service) runBan(tx *timeline.Tx, in *banCommand) (banItem, error) {
	c, key := in.Conv, membership.Bans(in.Conv).Key(in.Target)
	caller, err := in.Admin(tx, "ban")
	if err != nil {
		return banItem{}, err
	}
	target, isMember := membership.Find(tx, c, in.Target)
	switch isNew := tx.Get(key) == nil; {
	case caller.Role <= target.Role:
		return banItem{}, problem.Forbidden.Errorf("an admin may ban members, and only the owner may ban an admin")
	case isNew && c.Settings(tx).Bans >= membership.MaxBans:
		return banItem{}, problem.Invalid.Errorf("a conversation may have at most %d bans", membership.MaxBans)
	case isNew:
		c.ChangeSettings(tx, func(set *conv.Settings) { set.Bans++ })
		s.noteStranger(tx, c, in.Target)
	}
	record := codec.Decode[membership.Ban](tx.Get(key))
	record.Until = in.Until
	tx.Put(key, codec.Encode(record))
	membership.DropRequest(tx, c, in.Target)
	if isMember {
		s.remove(tx, in.Actor, []string{in.Target}, "removed", nil)
	}
	return banItem{in.Target, in.Until}, nil
}

func (s *Service) beginUnban(ctx context.Context, caller api.Caller, r *memberRequest) (api.Pending, error) {
	in, err := s.memberCommand(ctx, caller, *r)
	return s.removeBan.Bind(in), err
}

func runUnban(tx *timeline.Tx, in *memberCommand) (api.Empty, error) {
	_, err := in.Admin(tx, "lift a ban")
	if err == nil {
		membership.DropBan(tx, in.Conv, in.Target)
	}
	return api.Empty{}, err
}

func (s *Service) listBans(ctx context.Context, caller api.Caller, r *convListRequest) (list api.List[banItem], _ error) {
	who, err := s.joinedActor(ctx, caller, r.Conv)
	if err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[banItem], error) {
		if _, err := who.Admin(v, "see the bans"); err != nil {
			return list, err
		}
		list, err := api.Rows(v, api.CursorsOf[string]("bans", r.Conv, who.User), r.Page, membership.Bans(who.Conv), func(row timeline.Row) (banItem, int) {
			b := codec.Decode[membership.Ban](row.Value)
			if !b.Holds(time.Now()) || membership.IsOutsider(v, who.Conv, row.Row) {
				return banItem{}, 0
			}
			return banItem{row.Row, b.Until}, account.Size(v, row.Row)
		})
		list.Users = account.ProfilesOf(v, list.Items, func(b banItem) string { return b.User })
		return list, err
	})
}
func (banItem) Schema() api.Schema { return api.Schema{Name: "Ban"} }
