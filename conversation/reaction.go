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

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/problem"
)

const maxReactionKinds = 50

// reactionsPart counts a message's reactions. Who reacted is in a row for each user.
type reactionsPart struct {
	partDefaults
	Reactions map[string]reaction `json:"reactions,omitempty" doc:"By emoji."`
}

func (reactionsPart) operations(s *Service) []api.Operation {
	react := timeline.Define(s.options.DB, "message.react", (*reactCommand).crowdPlan, s.runReact)
	begin := func(add bool) func(context.Context, api.Caller, *reactRequest) (api.Pending, error) {
		return func(ctx context.Context, caller api.Caller, r *reactRequest) (api.Pending, error) {
			target, err := s.writeCommand(ctx, caller, r.messageRequest, add)
			return react.Bind(&reactCommand{target, r.Emoji, add}), cmp.Or(err, api.CheckID("emoji", r.Emoji))
		}
	}
	return []api.Operation{
		api.Ordered("reaction.add", "PUT"+oneMessage+"/reactions/{emoji}", begin(true)).Returns(shownMessage{}).Shows(messageReaders...).
			Doc("React to a message."),
		api.Ordered("reaction.remove", "DELETE"+oneMessage+"/reactions/{emoji}", begin(false)).Returns(api.AnyOf{shownMessage{}, api.Empty{}}).Shows(messageReaders...).
			Doc("Take a reaction back. The answer is empty if the caller may no longer see the message."),
		api.Op("reaction.list", "GET"+oneMessage+"/reactions", s.listReactions).Doc("List who has reacted to a message."),
	}
}

func (reactionsPart) changesView(m stored) bool { return m.hasReactions }

func (reactionsPart) show(from timeline.Source, viewer actor, m stored) stored {
	mine := viewer.reactionsTo(from, m)
	if len(mine) == 0 {
		return m
	}
	reactions := m.reactions(from)
	for emoji, r := range reactions {
		reactions[emoji] = reaction{r.Count, slices.Contains(mine, emoji)}
	}
	return m.withReactions(from, reactions)
}

// erase leaves a recalled message its rows, which nothing shows, until it is dropped or their users are erased.
func (reactionsPart) erase(_ *Service, tx *timeline.Tx, c conv, m *message, why ending) {
	m.Reactions = nil
	if why != byRecall && m.Version > 1 { // or it has never had any
		for _, partition := range c.reactionParts(m.Seq) {
			tx.DeleteRange(partition, "", "\xff")
		}
	}
}

func (reactionsPart) holdsUser(from timeline.Source, who actor, m stored) bool {
	mayHave := m.hasReactions || bytes.Contains(m.json, []byte(`"recalled":true`))
	return mayHave && from.Get(who.Conv.reactionsKey(m.seq, who.User)) != nil
}

func (reactionsPart) eraseUser(tx *timeline.Tx, who actor, m *message) bool {
	key := who.Conv.reactionsKey(m.Seq, who.User)
	row := tx.Get(key)
	if row != nil {
		tx.Delete(key)
		removeReactions(m.Reactions, splitByNUL(row))
	}
	return len(row) > 0 && !m.Recalled
}

func (reactionsPart) export(from timeline.Source, who actor, m stored) *exportLine {
	if mine := who.reactionsTo(from, m); len(mine) > 0 {
		return &exportLine{"reaction", exportedReaction{messageRef{who.Conv, m.seq}, mine}}
	}
	return nil
}

func (reactionsPart) check(from timeline.Source, c conv, m stored) []check.Finding {
	if !m.hasReactions {
		return nil
	}
	want := map[string]reaction{}
	for _, partition := range c.reactionParts(m.seq) {
		for row := range timeline.All(from, partition.Prefix("", maxMembers)) {
			for _, emoji := range splitByNUL(row.Value) {
				want[emoji] = reaction{Count: want[emoji].Count + 1}
			}
		}
	}
	if maps.Equal(m.reactions(from), want) {
		return nil
	}
	return check.Found(c.owner, func(tx *timeline.Tx) { c.put(tx, m.withReactions(tx, want)) },
		"the reaction counts of message %d in %q are wrong", m.seq, c.name)
}

func (a actor) reactionsTo(s timeline.Source, m stored) []string {
	if !m.hasReactions || a.User == backend {
		return nil
	}
	return splitByNUL(s.Get(a.Conv.reactionsKey(m.seq, a.User)))
}

type exportedReaction struct {
	messageRef
	Emoji []string `json:"emoji"`
}

// channelReactionParts keeps a partition small when a million members react to one message.
const channelReactionParts = 16

// reactionParts have a row for each user who has reacted to a message, with their emoji split by NUL.
func (c conv) reactionParts(seq uint64) []timeline.Partition {
	name := "reactions/" + strconv.FormatUint(seq, 10)
	if c.kind != channel {
		return []timeline.Partition{c.owner.Part(name)}
	}
	parts := make([]timeline.Partition, channelReactionParts)
	for i := range parts {
		parts[i] = c.owner.Part(name + "/" + strconv.Itoa(i))
	}
	return parts
}

func (c conv) reactionsKey(seq uint64, user string) timeline.Key {
	parts := c.reactionParts(seq)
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
func (m stored) reactionsSpan() (start, end int) {
	start = bytes.LastIndex(m.json, []byte(reactionsField+"{"))
	if !m.hasReactions || start < 0 {
		return max(len(m.json)-1, 0), max(len(m.json)-1, 0)
	}
	value, _ := jsontext.NewDecoder(bytes.NewBuffer(m.json[start+len(reactionsField):])).ReadValue() // if damaged, decoding it says so
	return start, start + len(reactionsField) + len(value)
}

func (m stored) reactions(s timeline.Source) map[string]reaction {
	start, end := m.reactionsSpan()
	if end <= start+len(reactionsField) {
		return map[string]reaction{}
	}
	return timeline.DecodeJSON[map[string]reaction](s, m.json[start+len(reactionsField):end])
}

func (m stored) withReactions(s timeline.Source, reactions map[string]reaction) stored {
	start, end := m.reactionsSpan()
	var field []byte
	if len(reactions) > 0 {
		field = append([]byte(reactionsField), timeline.EncodeJSON(s, reactions)...)
	}
	m.json, m.hasReactions = slices.Concat(m.json[:start], field, m.json[end:]), len(reactions) > 0
	return m
}

// put stores a message that was changed without being parsed.
func (c conv) put(tx *timeline.Tx, m stored) {
	e := c.messages().Event(tx, m.seq)
	e.Value = m
	c.messages().Put(tx, e)
}

type reactRequest struct {
	messageRequest
	Emoji string `json:"emoji" is:"required,id"`
}

type reactCommand struct {
	messageCommand
	Emoji string `json:"emoji"`
	Add   bool   `json:"add"`
}

// runReact lets a user take a reaction back even where they are no longer shown the message, and then
// answers with nothing.
func (s *Service) runReact(tx *timeline.Tx, in *reactCommand) (jsontext.Value, error) {
	c, key := in.Conv, in.Conv.reactionsKey(in.Seq, in.User)
	mine := splitByNUL(tx.Get(key))
	others := slices.DeleteFunc(slices.Clone(mine), func(emoji string) bool { return sameEmoji(emoji, in.Emoji) })
	has := len(others) < len(mine)
	caller, m, refusal := in.open(tx)
	if refusal != nil {
		m = in.unseen(tx)
		if in.Add || !has || !m.hasReactions {
			return nil, refusal
		}
	}
	recalled := !m.hasReactions && m.parse(tx).Recalled
	if recalled && in.Add {
		return nil, errRecalled
	}
	if recalled || has == in.Add {
		return m.render(tx, c, in.User), nil
	}

	reactions := m.reactions(tx)
	if in.Add {
		spelling, err := addReaction(reactions, in.Emoji)
		if err := cmp.Or(err, in.Permit.mayWrite(tx, in.actor, caller, tx.Now())); err != nil {
			return nil, err
		}
		tx.Put(key, joinByNUL(append(mine, spelling)))
		c.delivery().personalised(tx, in.actor, caller)
		s.noteFootprint(tx, in.actor, in.Seq)
	} else {
		removeReactions(reactions, slices.DeleteFunc(mine, func(emoji string) bool { return slices.Contains(others, emoji) }))
		tx.Put(key, joinByNUL(others))
	}
	m = m.withReactions(tx, reactions).withNextVersion()
	c.put(tx, m)
	s.tellChanged(tx, c, m)
	if refusal != nil {
		return jsontext.Value("{}"), nil
	}
	return m.render(tx, c, in.User), nil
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
