package call

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const callSort = "call"

func footprintOf(id timeline.ID) account.Footprint {
	return account.Footprint{Sort: callSort, Name: id.String(), Number: uint64(id)}
}

type eraseCommand struct {
	ID   timeline.ID `json:"id"`
	User string      `json:"user"`
}

// Personal defines the command of an erasure, and returns what calls keep of a user.
func (s *Service) Personal() []personal.Part {
	db := s.options.DB
	erase := timeline.Define(db, "call.erase", func(in *eraseCommand) timeline.Plan { return personal.Plan(in.ID.Slot(), 1) }, s.runErase)
	return []personal.Part{{
		Name: "calls", Export: personal.ExportAt(db, callSort, export),
		Clear: func(tx *timeline.Tx, user string) { tx.Delete(lineKey(user)) },
		Erase: personal.EraseAt(db, callSort, func(ctx context.Context, user string, f account.Footprint) error {
			_, err := erase.Do(ctx, &eraseCommand{timeline.ID(f.Number), user})
			return err
		}),
	}}
}

// runErase leaves the call to the other user, whose devices must still learn that it has ended.
func (s *Service) runErase(tx *timeline.Tx, in *eraseCommand) (api.Empty, error) {
	r := recordOf(tx, in.ID)
	if !r.has(in.User) {
		return api.Empty{}, nil
	}
	if r.isLive() {
		s.endUnannounced(tx, &r, lost)
	}
	s.forget(tx, &r, in.User)
	return api.Empty{}, nil
}

// forget takes users out of a call that has ended, and deletes it once it has none.
func (s *Service) forget(tx *timeline.Tx, r *record, users ...string) {
	s.options.Accounts.Unnote(tx, users, footprintOf(r.ID))
	for _, user := range users {
		own, _, _ := r.sides(user)
		pairOwner(r.Conv).Once(user, own.ClientID).Forget(tx)
		*own = side{}
		if user == r.From {
			r.From = ""
		} else {
			r.To = ""
		}
	}
	if r.users() == nil {
		tx.Delete(recordKey(r.ID))
	} else {
		r.put(tx)
	}
}

func export(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	r := recordOf(s, timeline.ID(f.Number))
	if !r.has(user) {
		return nil
	}
	own, _, _ := r.sides(user)
	return write("call", struct {
		Call
		Device string `json:"device,omitzero"`
	}{r.Call, own.Device})
}
