package conversation

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/unicode/norm"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxReactionKinds = 50

// reactionsPart counts a message's reactions. Who reacted is in a row for each user.
type reactionsPart struct {
	partDefaults
	Reactions map[string]reaction `json:"reactions,omitempty" doc:"By emoji."`
}

func (reactionsPart) operations(s *Service) []api.Operation {
	react := timeline.Define(s.options.DB, "message.react", (*reactCommand).CrowdPlan, s.runReact)
	begin := func(add bool) func(context.Context, api.Caller, *reactRequest) (api.Pending, error) {
		return func(ctx context.Context, caller api.Caller, r *reactRequest) (api.Pending, error) {
			target, err := s.writeCommand(ctx, caller, r.messageRequest, add)
			return react.Bind(&reactCommand{target, r.Emoji, add}), err
		}
	}
	return []api.Operation{
		api.Ordered("reaction.add", "PUT"+oneMessage+"/reactions/{emoji}", begin(true)).
			Names(api.WritesIn, "conv").Texts("emoji").Tells(reactionAsText).ImpliedBy("message.send").
			Returns(shownMessage{}).Shows(messageReaders...).
			Doc("React to a message."),
		api.Ordered("reaction.remove", "DELETE"+oneMessage+"/reactions/{emoji}", begin(false)).Names(api.ReadsIn, "conv").
			Returns(api.AnyOf{shownMessage{}, api.Empty{}}).Shows(messageReaders...).
			Doc("Take a reaction back. The answer is empty if the caller may no longer see the message."),
		api.Op("reaction.list", "GET"+oneMessage+"/reactions", s.listReactions).Names(api.ReadsIn, "conv").Doc("List who has reacted to a message."),
	}
}

func (reactionsPart) changesView(m conv.Stored) bool { return m.HasReactions }

func (reactionsPart) show(from timeline.Source, viewer membership.Actor, m conv.Stored) conv.Stored {
	mine := reactionsTo(from, viewer, m)
	if len(mine) == 0 {
		return m
	}
	reactions := reactionsOf(from, m)
	for emoji, r := range reactions {
		reactions[emoji] = reaction{r.Count, slices.Contains(mine, emoji)}
	}
	return withReactions(from, m, reactions)
}

// erase leaves a recalled message its rows, which nothing shows, until it is dropped or their users are erased.
func (reactionsPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, why ending) {
	m.Reactions = nil
	if why != byRecall && m.Version > 1 { // or it has never had any
		for _, partition := range reactionPartitions(c, m.Seq) {
			tx.DeleteRange(partition, "", "\xff")
		}
	}
}

func (reactionsPart) holdsUser(from timeline.Source, who membership.Actor, m conv.Stored) bool {
	mayHave := m.HasReactions || bytes.Contains(m.JSON, []byte(`"recalled":true`))
	return mayHave && from.Get(reactionsKey(who.Conv, m.Seq, who.User)) != nil
}

func (reactionsPart) eraseUser(tx *timeline.Tx, who membership.Actor, m *message) bool {
	key := reactionsKey(who.Conv, m.Seq, who.User)
	row := tx.Get(key)
	if row != nil {
		tx.Delete(key)
		removeReactions(m.Reactions, conv.SplitByNUL(row))
	}
	return len(row) > 0 && !m.Recalled
}

func (reactionsPart) export(from timeline.Source, who membership.Actor, m conv.Stored) *exportLine {
	if mine := reactionsTo(from, who, m); len(mine) > 0 {
		return &exportLine{"reaction", exportedReaction{conv.MessageRef{Conv: who.Conv, Seq: m.Seq}, mine}}
	}
	return nil
}

func (reactionsPart) check(from timeline.Source, c conv.Conv, m conv.Stored) []check.Finding {
	if !m.HasReactions {
		return nil
	}
	want := map[string]reaction{}
	for _, partition := range reactionPartitions(c, m.Seq) {
		for row := range timeline.All(from, partition.Prefix("", membership.MaxMembers)) {
			for _, emoji := range conv.SplitByNUL(row.Value) {
				want[emoji] = reaction{Count: want[emoji].Count + 1}
			}
		}
	}
	if maps.Equal(reactionsOf(from, m), want) {
		return nil
	}
	return check.Found(c.Owner, func(tx *timeline.Tx) { c.PutMessage(tx, withReactions(tx, m, want)) },
		"the reaction counts of message %d in %q are wrong", m.Seq, c.Name)
}

func reactionsTo(s timeline.Source, a membership.Actor, m conv.Stored) []string {
	if !m.HasReactions || a.User == conv.Backend {
		return nil
	}
	return conv.SplitByNUL(s.Get(reactionsKey(a.Conv, m.Seq, a.User)))
}

type exportedReaction struct {
	conv.MessageRef
	Emoji []string `json:"emoji"`
}

// crowdPartitions keeps a partition small when a million members react to one message, or vote in it.
const crowdPartitions = 16

// reactionPartitions have a row for each user who has reacted to a message, with their emoji split by NUL.
func reactionPartitions(c conv.Conv, seq uint64) []timeline.Partition {
	return userPartitions(c, "reactions/", seq)
}

// userPartitions hold a row for each user who has added one sort of thing to a message.
func userPartitions(c conv.Conv, sort string, seq uint64) []timeline.Partition {
	name := sort + strconv.FormatUint(seq, 10)
	if !membership.IsCrowd(c) {
		return []timeline.Partition{c.Owner.Part(name)}
	}
	parts := make([]timeline.Partition, crowdPartitions)
	for i := range parts {
		parts[i] = c.Owner.Part(name + "/" + strconv.Itoa(i))
	}
	return parts
}

func reactionsKey(c conv.Conv, seq uint64, user string) timeline.Key {
	return userKey(reactionPartitions(c, seq), user)
}

func userKey(parts []timeline.Partition, user string) timeline.Key {
	return parts[xxhash.Sum64String(user)%uint64(len(parts))].Key(user)
}

type reaction struct {
	Count uint64 `json:"count"`
	Me    bool   `json:"me,omitzero"`
}

// sameEmoji reports whether two spellings look the same: keyboards differ in adding U+FE0F, which only asks
// for colour, and in composing accents.
func sameEmoji(a, b string) bool {
	plain := func(emoji string) string { return norm.NFC.String(strings.ReplaceAll(emoji, "\uFE0F", "")) }
	return a == b || plain(a) == plain(b)
}

// A message's reactions are read and replaced where they stand in its JSON, so that reacting to a long
// message costs no more than copying it.
const reactionsField = `,"reactions":`

// reactionsSpan finds the field, or else where it would go.
func reactionsSpan(m conv.Stored) (start, end int) {
	start = bytes.LastIndex(m.JSON, []byte(reactionsField+"{"))
	if !m.HasReactions || start < 0 {
		return max(len(m.JSON)-1, 0), max(len(m.JSON)-1, 0)
	}
	value, _ := jsontext.NewDecoder(bytes.NewBuffer(m.JSON[start+len(reactionsField):])).ReadValue() // if damaged, decoding it says so
	return start, start + len(reactionsField) + len(value)
}

func reactionsOf(s timeline.Source, m conv.Stored) map[string]reaction {
	start, end := reactionsSpan(m)
	if end <= start+len(reactionsField) {
		return map[string]reaction{}
	}
	return timeline.DecodeJSON[map[string]reaction](s, m.JSON[start+len(reactionsField):end])
}

func withReactions(s timeline.Source, m conv.Stored, reactions map[string]reaction) conv.Stored {
	start, end := reactionsSpan(m)
	var field []byte
	if len(reactions) > 0 {
		field = append([]byte(reactionsField), timeline.EncodeJSON(s, reactions)...)
	}
	m.JSON, m.HasReactions = slices.Concat(m.JSON[:start], field, m.JSON[end:]), len(reactions) > 0
	return m
}

type reactRequest struct {
	messageRequest
	Emoji string `json:"emoji" is:"required,id"`
}

// reactionAsText lets a hook that checks messages check reactions, which can be any text.
func reactionAsText(_ context.Context, _ api.Caller, request any) (map[string]any, error) {
	return map[string]any{"text": request.(*reactRequest).Emoji}, nil
}

type reactCommand struct {
	messageCommand
	Emoji string `json:"emoji"`
	Add   bool   `json:"add"`
}

// runReact lets a user take a reaction back even where they are no longer shown the message, and then
// answers with nothing.
func (s *Service) runReact(tx *timeline.Tx, in *reactCommand) (jsontext.Value, error) {
	c, key := in.Conv, reactionsKey(in.Conv, in.Seq, in.User)
	mine := conv.SplitByNUL(tx.Get(key))
	others := slices.DeleteFunc(slices.Clone(mine), func(emoji string) bool { return sameEmoji(emoji, in.Emoji) })
	has := len(others) < len(mine)
	caller, m, refusal := in.Open(tx, in.Seq)
	if refusal != nil {
		m = unseen(tx, in.Conv, in.Seq)
		if in.Add || !has || !m.HasReactions {
			return nil, refusal
		}
	}
	recalled := !m.HasReactions && parseMessage(tx, m).Recalled
	if recalled && in.Add {
		return nil, errRecalled
	}
	if recalled || has == in.Add {
		return render(tx, m, c, in.User), nil
	}

	reactions := reactionsOf(tx, m)
	if in.Add {
		spelling, err := addReaction(reactions, in.Emoji)
		if err := cmp.Or(err, in.Permit.mayWrite(tx, in.Actor, caller, tx.Now())); err != nil {
			return nil, err
		}
		tx.Put(key, conv.JoinByNUL(append(mine, spelling)))
		deliveryOf(c).personalised(tx, in.Actor, caller)
		s.noteFootprint(tx, in.Actor, in.Seq)
	} else {
		removeReactions(reactions, slices.DeleteFunc(mine, func(emoji string) bool { return slices.Contains(others, emoji) }))
		tx.Put(key, conv.JoinByNUL(others))
	}
	m = withReactions(tx, m, reactions).WithNextVersion()
	c.PutMessage(tx, m)
	s.tellChanged(tx, c, m)
	if refusal != nil {
		return jsontext.Value("{}"), nil
	}
	return render(tx, m, c, in.User), nil
}

// addReaction counts an emoji under the spelling that the message has already, and returns that.
func addReaction(reactions map[string]reaction, emoji string) (spelling string, _ error) {
	spellings := slices.Sorted(maps.Keys(reactions))
	if i := slices.IndexFunc(spellings, func(other string) bool { return sameEmoji(other, emoji) }); i >= 0 {
		emoji = spellings[i]
	} else if len(reactions) >= maxReactionKinds {
		return "", problem.Invalid.Errorf("a message may have at most %d kinds of reaction", maxReactionKinds)
	}
	reactions[emoji] = reaction{Count: reactions[emoji].Count + 1}
	return emoji, nil
}

func removeReactions(reactions map[string]reaction, spellings []string) {
	for _, emoji := range spellings {
		if count := reactions[emoji].Count; count > 1 {
			reactions[emoji] = reaction{Count: count - 1}
		} else {
			delete(reactions, emoji)
		}
	}
}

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
	partition uint64
	user      string
	passed    uint64
}

func (s *Service) listReactions(ctx context.Context, caller api.Caller, r *reactionListRequest) (api.List[reactionItem], error) {
	cursors := api.CursorsOf[reactionPosition]("reactions", r.Conv, strconv.FormatUint(r.Seq, 10), caller.User)
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (api.List[reactionItem], error) {
		_, m, refusal := who.Open(v, r.Seq)
		after := func(at reactionPosition) []foundReaction {
			if !m.HasReactions {
				return nil
			}
			return findReactions(v, reactionPartitions(who.Conv, r.Seq), at, r.Size()+1)
		}
		position := func(f foundReaction) reactionPosition { return f.reactionPosition }
		list, err := api.Sorted(v, cursors, r.Page, after, position, func(f foundReaction) (reactionItem, int) {
			if f.emoji == "" {
				return reactionItem{}, 0
			}
			return reactionItem{f.user, f.emoji}, account.Size(v, f.user)
		})
		list.Users = account.ProfilesOf(v, list.Items, func(i reactionItem) string { return i.User })
		return list, cmp.Or(err, refusal)
	})
}

// foundReaction has no emoji if its user has taken them all back.
type foundReaction struct {
	reactionPosition
	emoji string
}

func findReactions(s timeline.Source, parts []timeline.Partition, after reactionPosition, n int) (found []foundReaction) {
	for part := after.partition; part < uint64(len(parts)) && len(found) < n; part++ {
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
