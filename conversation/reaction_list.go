package conversation

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type reactionListRequest struct {
	messageRequest
	api.Page
}

type reactionItem struct {
	User  string `json:"user" is:"user"`
	Emoji string `json:"emoji"`
}

// reactionPosition is just after the first passed of one user's emoji, in one of a message's partitions.
type reactionPosition struct {
	part   uint64
	user   string
	passed uint64
}

func (s *Service) listReactions(ctx context.Context, caller api.Caller, r *reactionListRequest) (api.List[reactionItem], error) {
	in, err := s.messageCommand(ctx, caller, r.messageRequest)
	cursors := api.CursorsOf[reactionPosition]("reactions", r.Conv, strconv.FormatUint(r.Seq, 10), caller.User)
	at, cursorErr := cursors.Parse(r.Cursor)
	if err := cmp.Or(err, cursorErr); err != nil {
		return api.List[reactionItem]{}, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (list api.List[reactionItem], _ error) {
		_, m, err := in.open(v)
		if err != nil {
			return list, err
		}
		var found []foundReaction
		if m.hasReactions {
			found = findReactions(v, in.Conv.reactionParts(in.Seq), at, r.Size()+1)
		}
		list, passed := api.Fill(v, found[:min(len(found), r.Size())], func(f foundReaction) (reactionItem, int) {
			if f.emoji == "" {
				return reactionItem{}, 0
			}
			return reactionItem{f.user, f.emoji}, account.Size(v, f.user)
		})
		if passed > 0 {
			at = found[passed-1].reactionPosition
		}
		list.NextCursor, list.HasMore = cursors.At(at), passed < len(found)
		list.Users = account.ProfilesOf(v, list.Items, func(i reactionItem) string { return i.User })
		return list, nil
	})
}

// foundReaction has no emoji if its user has taken them all back.
type foundReaction struct {
	reactionPosition
	emoji string
}

func findReactions(s timeline.Source, parts []timeline.Partition, after reactionPosition, n int) (found []foundReaction) {
	for part := after.part; part < uint64(len(parts)) && len(found) < n; part++ {
		for _, row := range s.Scan(timeline.Range{Partition: parts[part], From: after.user, Limit: n + 1}) {
			for i, emoji := range strings.Split(string(row.Value), "\x00") {
				if row.Row != after.user || uint64(i) >= after.passed {
					found = append(found, foundReaction{reactionPosition{part, row.Row, uint64(i) + 1}, emoji})
				}
			}
		}
		after = reactionPosition{}
	}
	return found
}
