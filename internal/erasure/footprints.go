package erasure

import (
	"context"
	"maps"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// userFootprint is a footprint as a command carries it.
type userFootprint struct {
	User      string            `json:"user"`
	Footprint account.Footprint `json:"footprint"`
}

// Rebuild returns the step that finds footprints for the users who lack some. It is called before the DB starts.
func (s *Service) Rebuild() timeline.Visitor {
	put := timeline.Define(s.db, "footprint.put", func(all *[]userFootprint) timeline.Plan {
		return personal.Plan(account.Slot((*all)[0].User), len(*all))
	}, s.putFootprints)
	return func(ctx context.Context, rows []timeline.Write) error {
		found, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]userFootprint, error) { return s.findFootprints(v, rows), nil })
		if err != nil {
			return err
		}
		return timeline.ByShard(s.db, found, func(f userFootprint) timeline.Slot { return account.Slot(f.User) }, func(batch []userFootprint) error {
			_, err := put.Do(ctx, &batch)
			return err
		})
	}
}

// findFootprints returns each footprint of some rows once.
func (s *Service) findFootprints(from timeline.Source, rows []timeline.Write) []userFootprint {
	found := map[userFootprint]bool{}
	keep := func(user string, f account.Footprint) { found[userFootprint{user, f}] = true }
	for _, part := range s.parts {
		if part.FindFootprints == nil {
			continue
		}
		for _, row := range rows {
			part.FindFootprints(from, row.Key, row.Value, keep)
		}
	}
	return slices.Collect(maps.Keys(found))
}

func (s *Service) putFootprints(tx *timeline.Tx, all *[]userFootprint) (api.Empty, error) {
	var keys []timeline.Key
	for _, one := range *all {
		keys = append(keys, account.TombstoneKey(one.User), account.Directory(account.Slot(one.User)).Key(one.User))
	}
	tx.Prefetch(keys...)
	for _, one := range *all {
		if account.LacksFootprints(tx, one.User) {
			s.options.Accounts.PutFootprint(tx, one.User, one.Footprint)
		}
	}
	return api.Empty{}, nil
}

// awaitFootprints is done once the user has all of their footprints.
func (s *Service) awaitFootprints(ctx context.Context, user, _ string) (personal.Progress, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (personal.Progress, error) {
		return personal.Progress{Wait: true, Done: !account.LacksFootprints(v, user) || timeline.Rebuilt(v)}, nil
	})
}
