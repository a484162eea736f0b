package conversation

import (
	"context"
	"strconv"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// ImportedGroup is a line of an import. It is PUT /groups/{key} without announcements, which would come
// before the group's history, and its members may read all of that.
type ImportedGroup struct {
	Key     string                   `json:"group" is:"required,id"`
	Name    api.Optional[string]     `json:"name,omitzero" is:"name"`
	Avatar  api.Optional[string]     `json:"avatar,omitzero" is:"url"`
	Custom  api.Optional[api.Custom] `json:"custom,omitzero"`
	Members []string                 `json:"members,omitempty" is:"user,max=2000"`
}

// Users returns those whom the line names.
func (g ImportedGroup) Users() []string { return g.Members }

// Slot returns the group's.
func (g ImportedGroup) Slot() timeline.Slot { return conv.Keyed(conv.Group, g.Key).Owner.Slot() }

type groupImport struct {
	Groups []ImportedGroup `json:"groups"`
	// AtLimit is the answer for each user who can join no further group.
	AtLimit map[string]*problem.Error `json:"at_limit,omitempty"`

	Weight int `json:"weight"`
}

// ImportGroups makes or updates checked groups of one shard, whose users exist. It answers for as many as it took.
func (s *Service) ImportGroups(ctx context.Context, groups []ImportedGroup) (refusals []*problem.Error, err error) {
	in := &groupImport{}
	var users []string
	for i := 0; i < len(groups) && len(users) < membersPerImport; i++ {
		in.Groups, users = groups[:i+1], append(users, groups[i].Members...)
	}
	in.Weight = len(in.Groups) + len(users)
	in.AtLimit, err = s.lists.WhoIsAtLimit(ctx, conv.Group, conv.Distinct(users))
	if err != nil {
		return nil, err
	}
	return s.importGroups.Do(ctx, in)
}

func (in *groupImport) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Groups[0].Slot(), Lane: timeline.Bulk, Weight: in.Weight}
}

func (s *Service) runImportGroups(tx *timeline.Tx, in *groupImport) ([]*problem.Error, error) {
	refusals := make([]*problem.Error, len(in.Groups))
	for i, g := range in.Groups {
		c := conv.Keyed(conv.Group, g.Key)
		// Without this record, a repeat would bring back members who have since left.
		done := c.Owner.Lookup("imported/" + strconv.FormatUint(uint64(timeline.DigestOf(timeline.EncodeJSON(tx, g))), 16))
		if tx.Get(done) != nil {
			continue
		}
		if err := s.importGroup(tx, c, g, in.AtLimit); err != nil {
			refusals[i] = problem.From(err)
		} else {
			tx.Put(done, nil)
		}
	}
	return refusals, nil
}

// importGroup writes nothing if it refuses.
func (s *Service) importGroup(tx *timeline.Tx, c conv.Conv, g ImportedGroup, atLimit map[string]*problem.Error) error {
	joining := membership.Newcomers(tx, c, conv.Distinct(g.Members))
	if err := mayPutKeyed(tx, c, joining, atLimit); err != nil {
		return err
	}
	if err := membership.CheckRoom(c, membership.Size(tx, c)+len(joining)); err != nil {
		return err
	}
	if !membership.Exists(tx, c) {
		startAfresh(tx, c)
		s.addToDirectory(tx, c)
	}
	d := c.Details(tx)
	g.Name.Apply(&d.Name)
	g.Avatar.Apply(&d.Avatar)
	g.Custom.Apply(&d.Custom)
	s.putDetails(tx, c, d, files.Carrier{Imported: true})

	head, erased := c.Messages().Head(tx), c.Settings(tx).Erased
	membership.Add(tx, c, joining, membership.Member{Hidden: erased, Read: head.Seq, Delivered: head.Seq})
	n := conv.News{What: conv.WasImported}
	if head.Seq > erased && len(joining) > 0 {
		n.Seq, n.ID = head.Seq, head.ID
		c.ChangeSettings(tx, func(set *conv.Settings) { set.HistoryWasOpen = true })
	}
	s.tell(tx, c, joining, n, nil)
	return nil
}
