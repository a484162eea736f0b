package user

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

type teamItem struct {
	Team string `json:"team"`
	Size uint64 `json:"size" doc:"How many users have been given it by name."`
}

func (teamItem) Schema() api.Schema { return api.Schema{Name: "Team"} }

func (p *Profiles) listTeams(ctx context.Context, page *api.Page) (api.List[teamItem], error) {
	cursors := api.CursorsOf[string]("teams")
	passed, err := cursors.Parse(page.Cursor)
	if err != nil {
		return api.List[teamItem]{}, err
	}
	p.awaitIndex(ctx)
	return timeline.Read(ctx, p.db, func(v *timeline.View) (list api.List[teamItem], _ error) {
		c := indexCursor{source: v, limit: page.Size(), passed: passed}
		list.HasMore = c.through(teamsSection)
		list.Items, _ = timeline.Fill(v, c.found, func(entry string) (teamItem, int) {
			team := strings.TrimSuffix(entry[len(teamsSection):], "\x00")
			return teamItem{team, teamSize(v, team)}, len(entry)
		})
		list.NextCursor, list.Users = cursors.At(c.passed), map[string]api.Profile{}
		return list, nil
	})
}

// leaversPerCommand is how many users a team's deletion takes it from at a time.
const leaversPerCommand = 64

type teamInSlot struct {
	Team string        `json:"team"`
	Slot timeline.Slot `json:"slot"`
}

// emptyTeam is the step that takes a team from its users, slot by slot.
func (p *Profiles) emptyTeam(ctx context.Context, team, from string) (personal.Progress, error) {
	slot, left := timeline.Slot(codec.Decode[uint64]([]byte(from))), 0
	rows, err := p.db.Scan(ctx, account.TeamMembers(team, slot).Prefix("", 1))
	if len(rows) > 0 {
		left, err = p.leaveTeam.Do(ctx, &teamInSlot{team, slot})
	}
	if left < leaversPerCommand {
		slot++
	}
	return personal.Progress{Next: string(codec.Encode(uint64(slot))), Erased: left, Done: slot == timeline.Slots}, err
}

func (p *Profiles) runLeaveTeam(tx *timeline.Tx, in *teamInSlot) (left int, _ error) {
	members := account.TeamMembers(in.Team, in.Slot)
	rows := tx.Scan(members.Prefix("", leaversPerCommand))
	for _, row := range rows {
		if a, exists := account.Get(tx, row.Row); exists {
			a.Teams = slices.DeleteFunc(slices.Clone(a.Teams), func(team string) bool { return team == in.Team })
			p.accounts.Put(tx, row.Row, a)
		}
		tx.Delete(members.Key(row.Row)) // even one that damage has left without its account
	}
	return len(rows), nil
}
