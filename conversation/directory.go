package conversation

import (
	"context"
	"slices"
	"strings"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
	"github.com/imserver/imserver/user/reach"
)

// Each team has a listing of all its groups and channels, for the backend, and a partition with the names of those
// that are listed, for its users. The pool has only the names, and so has account.EveryTeam, which has every team's.
// Names are stored as they are and folded by each search, so a change in how words are folded needs no rebuilding.

const (
	// namesPerPage is how many names one page of a search reads, however few of them match.
	namesPerPage = 10_000
	// sortedRunes is as much of a name as decides its place, which keeps a cursor short.
	sortedRunes = 32
	// deletionsPerStep is how many of a team's conversations one step of its deletion takes.
	deletionsPerStep = 32
)

const teamOwnerPrefix = "conversations:"

func teamOwner(team string) timeline.Owner { return timeline.NewOwner(teamOwnerPrefix + team) }

func listedNames(team string) timeline.Partition { return teamOwner(team).Part("listed") }

// namesOf returns whose names have a team's conversations.
func namesOf(team string) []string {
	if team == account.Pool {
		return []string{team}
	}
	return []string{team, account.EveryTeam}
}

// nameRow returns the row of a listed conversation, which sorts by its name.
func nameRow(c conv.Conv, name string) string {
	runes := []rune(strings.ToLower(name))
	return string(runes[:min(len(runes), sortedRunes)]) + "\x00" + c.Name
}

func convOfNameRow(s timeline.Source, row string) conv.Conv {
	return conv.ParseStored(s, row[strings.LastIndexByte(row, 0)+1:])
}

// listedKey names the name that a conversation is listed under, if it is.
func listedKey(c conv.Conv) timeline.Key { return c.Owner.Key("listed") }

// relisting is what a conversation sends to a team. It replaces one row of the names by another; either may be empty.
type relisting struct{ Was, Row, Name string }

func (s *Service) defineDirectory() {
	db := s.options.DB
	s.toTeam = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "conversation.team", Lane: timeline.Live, Owner: teamOwner,
		Land: func(tx *timeline.Tx, team string, name, _ []byte) { appendListing(tx, teamOwner(team), string(name)) },
	})
	s.toNames = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "conversation.listed", Lane: timeline.Live, Owner: teamOwner,
		Land: func(tx *timeline.Tx, team string, payload, _ []byte) {
			r := codec.Decode[relisting](payload)
			if r.Was != "" {
				tx.Delete(listedNames(team).Key(r.Was))
			}
			if r.Row != "" {
				tx.Put(listedNames(team).Key(r.Row), []byte(r.Name))
			}
		},
	})
}

// appendListing lists a conversation once.
func appendListing(tx *timeline.Tx, owner timeline.Owner, name string) {
	if key := owner.Lookup(name); tx.Get(key) == nil {
		tx.Put(key, nil)
		listingKind.Of(owner).Append(tx, name)
	}
}

// relist follows each change of a conversation's name or settings.
func (s *Service) relist(tx *timeline.Tx, c conv.Conv, name string) {
	r, set := relisting{}, c.Settings(tx)
	was := tx.Get(listedKey(c))
	if (was != nil) == set.Listed && (was == nil || string(was) == name) {
		return
	}
	if was != nil {
		r.Was = nameRow(c, string(was))
		tx.Delete(listedKey(c))
	}
	if set.Listed {
		r.Row, r.Name = nameRow(c, name), name
		tx.Put(listedKey(c), []byte(name))
	}
	s.toNames.Send(tx, namesOf(set.Team), codec.Encode(r), nil)
}

type searchRequest struct {
	Q string `json:"q" is:"max=1024" doc:"The start of a word of the name. Without it, all are listed."`
	api.Page
}

type listedConversation struct {
	Conv        conv.Conv `json:"conv"`
	Kind        string    `json:"kind" is:"enum=group|channel"`
	Name        string    `json:"name"`
	Avatar      string    `json:"avatar"`
	MemberCount int       `json:"member_count"`
	Join        string    `json:"join" is:"enum=invite|open|request"`
}

func (listedConversation) Schema() api.Schema { return api.Schema{Name: "ListedConversation"} }

func (s *Service) searchConversations(ctx context.Context, caller api.Caller, r *searchRequest) (list api.List[listedConversation], _ error) {
	cursors, matches := api.CursorsOf[string]("listed", caller.User, r.Q), conv.Completing(r.Q)
	after, err := cursors.Parse(r.Cursor)
	if err != nil {
		return list, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[listedConversation], error) {
		teams := reach.TeamsOf(v, caller.User)
		searched := s.options.Reach.Within(teams)
		rows, through := findNames(v, searched, after, r.Size(), matches)
		list, passed := api.Fill(v, rows[:min(len(rows), r.Size())], func(row string) (listedConversation, int) {
			c := convOfNameRow(v, row)
			set, d := c.Settings(v), c.Details(v)
			if !set.Listed || !s.options.Reach.Admits(teams, set.Team) || row != nameRow(c, d.Name) || !matches(d.Name) {
				return listedConversation{}, 0 // the change is on its way to the names
			}
			return listedConversation{c, string(c.Kind), d.Name, d.Avatar, membership.Size(v, c), c.Rules(v).Join}, 128 + len(d.Name) + len(d.Avatar)
		})
		if passed > 0 {
			after = rows[passed-1]
		}
		if passed == len(rows) && through != "" {
			after = through
		}
		list.NextCursor, list.HasMore = cursors.At(after), passed < len(rows) || through != ""
		return list, nil
	})
}

// findNames returns, in order, the rows after one whose names match. If it stops reading any team's before the
// end, it returns only those through some row, and that row.
func findNames(s timeline.Source, teams []string, after string, wanted int, matches func(string) bool) (found []string, through string) {
	for _, team := range teams {
		unread, hits := namesPerPage/len(teams), 0
		for row := range timeline.All(s, listedNames(team).Prefix("", min(unread, max(wanted+1, 512))).After(after)) {
			if matches(string(row.Value)) {
				found, hits = append(found, row.Row), hits+1
			}
			unread--
			if unread > 0 && hits <= wanted {
				continue
			}
			if through == "" || row.Row < through {
				through = row.Row
			}
			break
		}
	}
	slices.Sort(found)
	return slices.DeleteFunc(found, func(row string) bool { return through != "" && row > through }), through
}

// deleteOfTeam is chat's step of deleting a team.
func (s *Service) deleteOfTeam(ctx context.Context, team, from string) (personal.Progress, error) {
	after := codec.Decode[uint64]([]byte(from))
	var events []timeline.Event[string]
	doomed, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]timeline.Event[string], error) {
		events = listingKind.Of(teamOwner(team)).Events(v, after+1, after+deletionsPerStep)
		return timeline.Filter(v, events, func(e timeline.Event[string]) bool {
			return !e.Empty && isOfTeam(v, conv.ParseStored(v, e.Value), team)
		}), nil
	})
	for i := 0; i < len(doomed) && err == nil; i++ {
		_, err = s.deleteConversation(ctx, &convRequest{doomed[i].Value})
	}
	return personal.Progress{Next: string(codec.Encode(after + uint64(len(events)))), Erased: len(doomed), Done: len(events) == 0}, err
}

// isOfTeam is needed of a team's listing too, since a key may have been deleted and used again for another team.
func isOfTeam(s timeline.Source, c conv.Conv, team string) bool {
	return membership.Exists(s, c) && c.Team(s) == team
}

// checkDirectory finds a group or a channel that its team's listing or names lack.
func checkDirectory(s timeline.Source, c conv.Conv) (found []check.Finding) {
	set, name := c.Settings(s), c.Details(s).Name
	if owner := teamOwner(set.Team); set.Team != account.Pool && s.Get(owner.Lookup(c.Name)) == nil {
		found = check.Found(owner, func(tx *timeline.Tx) { appendListing(tx, owner, c.Name) }, "the team of %q does not list it", c.Name)
	}
	if !set.Listed {
		return found
	}
	for _, team := range namesOf(set.Team) {
		if key := listedNames(team).Key(nameRow(c, name)); s.Get(key) == nil || string(s.Get(key)) != name {
			found = append(found, check.Found(teamOwner(team), func(tx *timeline.Tx) { tx.Put(key, []byte(name)) }, "the directory lacks %q", c.Name)...)
		}
	}
	return found
}

// checkListedName finds a row of a team's names whose conversation is not listed under it.
func checkListedName(s timeline.Source, key timeline.Key) []check.Finding {
	owner := key.Partition.Owner()
	team, isTeams := strings.CutPrefix(owner.Name(), teamOwnerPrefix)
	if !isTeams || key.Partition != listedNames(team) {
		return nil
	}
	c := convOfNameRow(s, key.Row)
	if set := c.Settings(s); set.Listed && slices.Contains(namesOf(set.Team), team) && key.Row == nameRow(c, c.Details(s).Name) {
		return nil
	}
	return check.Found(owner, func(tx *timeline.Tx) { tx.Delete(key) }, "the directory is out of date about %q", c.Name)
}
