package conversation

import (
	"reflect"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// parts is the list of all that a message has besides its content. Each is a messagePart, and its fields are
// those that it adds to a Message. Reactions come last, where withReactions finds them in the JSON.
//
//nolint:unused // allParts finds them by reflection
type parts struct {
	filesPart
	streamPart
	mentionsPart
	mentionAllPart
	mediaPart
	pinPart
	threadPart
	previewsPart
	pollPart
	reactionsPart
}

// sentParts is the list of what message.send takes for the parts. It stays comparable, so that a send can tell
// at once that it has none.
type sentParts struct {
	Poll       *newPoll `json:"poll,omitzero"`
	Previews   *bool    `json:"previews,omitzero" doc:"False leaves out the previews of its links."`
	MentionAll bool     `json:"mention_all,omitzero" doc:"Mentions every member. The setting of this name says who may."`
}

// allParts has one of each, in order.
var allParts = func() (all []messagePart) {
	for field := range reflect.TypeFor[parts]().Fields() {
		all = append(all, reflect.Zero(field.Type).Interface().(messagePart))
	}
	return all
}()

// messagePart says once what becomes of one part of a message. Sending, reading, recall, expiry, deletion, a
// user's erasure, export and check each walk allParts. They call a part's zero value, for every message,
// so a part first looks whether the message has it. A part embeds partDefaults for what it does not need.
type messagePart interface {
	// operations defines the part's commands, and returns its rows of the gateway's table. It is called once.
	operations(s *Service) []api.Operation
	// declare tells the gate of the part's fields in sentParts, for an operation that takes them.
	declare(send api.Operation) api.Operation
	// take sets the part's fields of a new message from the request. It runs outside the writer, and a resend
	// must get the same fields.
	take(sent sentParts, m *message)
	// traits returns what the part adds to the message's header, which can be read without parsing the message.
	traits(m *message) conv.Trait
	// admit may refuse a new message that has any of the parts' traits.
	admit(tx *timeline.Tx, d *draft, sender membership.Member) error
	// added is given a message that has just been stored. It is on the path of a send, so it must not parse each.
	added(s *Service, tx *timeline.Tx, c conv.Conv, m conv.Stored, imported bool)

	// changesView reports whether anybody is shown the message otherwise than it is stored. If so, the stored
	// copy is not pushed, and show is called for each viewer, who may be the backend.
	changesView(m conv.Stored) bool
	show(from timeline.Source, viewer membership.Actor, m conv.Stored) conv.Stored

	// erase deletes the part's rows of a message that ends, and clears its fields in m. It is safe to repeat.
	erase(s *Service, tx *timeline.Tx, c conv.Conv, m *message, why ending)
	// eraseConversation deletes what the part keeps for a whole conversation.
	eraseConversation(tx *timeline.Tx, c conv.Conv)
	// holdsUser reports whether the part keeps anything of a user in another's message.
	holdsUser(from timeline.Source, who membership.Actor, m conv.Stored) bool
	// eraseUser deletes that, and what names the user if they are the author. It reports whether m has changed.
	eraseUser(tx *timeline.Tx, who membership.Actor, m *message) bool
	// export returns a line for a user's export, or nil if they have added nothing to the message.
	export(from timeline.Source, who membership.Actor, m conv.Stored) *exportLine

	// check compares a message with the part's rows, and checkConversation does that for the rows of the whole.
	check(from timeline.Source, c conv.Conv, m conv.Stored) []check.Finding
	checkConversation(from timeline.Source, c conv.Conv) []check.Finding
}

// ending is how a message ends.
type ending uint8

const (
	byRecall   ending = iota // or its author's erasure. The message stays, without its content
	byExpiry                 // it leaves the store
	byDeletion               // it leaves the store with its whole conversation
)

type exportLine struct {
	lineType string
	data     any
}

// partDefaults does nothing. It lacks erase, which no part may leave out.
type partDefaults struct{}

func (partDefaults) operations(*Service) []api.Operation                                   { return nil }
func (partDefaults) declare(send api.Operation) api.Operation                              { return send }
func (partDefaults) take(sentParts, *message)                                              {}
func (partDefaults) traits(*message) conv.Trait                                            { return 0 }
func (partDefaults) admit(*timeline.Tx, *draft, membership.Member) error                   { return nil }
func (partDefaults) added(*Service, *timeline.Tx, conv.Conv, conv.Stored, bool)            {}
func (partDefaults) changesView(conv.Stored) bool                                          { return false }
func (partDefaults) show(_ timeline.Source, _ membership.Actor, m conv.Stored) conv.Stored { return m }
func (partDefaults) eraseConversation(*timeline.Tx, conv.Conv)                             {}
func (partDefaults) holdsUser(timeline.Source, membership.Actor, conv.Stored) bool         { return false }
func (partDefaults) eraseUser(*timeline.Tx, membership.Actor, *message) bool               { return false }
func (partDefaults) export(timeline.Source, membership.Actor, conv.Stored) *exportLine     { return nil }
func (partDefaults) check(timeline.Source, conv.Conv, conv.Stored) []check.Finding         { return nil }
func (partDefaults) checkConversation(timeline.Source, conv.Conv) []check.Finding          { return nil }

// render returns the message as one user sees it.
func render(s timeline.Source, m conv.Stored, c conv.Conv, viewer string) jsontext.Value {
	for _, part := range allParts {
		if part.changesView(m) {
			m = part.show(s, membership.Actor{Conv: c, User: viewer}, m)
		}
	}
	return m.JSON
}

// isShownAsStored reports whether the stored JSON serves every viewer.
func isShownAsStored(m conv.Stored) bool {
	return !slices.ContainsFunc(allParts, func(part messagePart) bool { return part.changesView(m) })
}

// declareSend tells the gate of an operation that takes a sendRequest.
func declareSend(op api.Operation) api.Operation {
	op = op.Names(api.WritesIn, "to", "conv").Names(api.Lists, "mentions").Texts("text", "attachments.name").HonoursVetting()
	for _, part := range allParts {
		op = part.declare(op)
	}
	return op
}

// traits returns those of the message's content and of its parts.
func (m *message) traits() conv.Trait { return m.content.traits() | m.partTraits() }

func (m *message) partTraits() (t conv.Trait) {
	for _, part := range allParts {
		t |= part.traits(m)
	}
	return t
}

func admitParts(tx *timeline.Tx, d *draft, sender membership.Member) error {
	if d.PartTraits == 0 {
		return nil
	}
	for _, part := range allParts {
		if err := part.admit(tx, d, sender); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) addParts(tx *timeline.Tx, c conv.Conv, m conv.Stored, imported bool) {
	for _, part := range allParts {
		part.added(s, tx, c, m, imported)
	}
}

// endMessage erases all that is stored of a message besides its event, which is the caller's to replace or drop.
func (s *Service) endMessage(tx *timeline.Tx, c conv.Conv, m *message, why ending) {
	for _, part := range allParts {
		part.erase(s, tx, c, m, why)
	}
	if why == byRecall {
		c.NeverUnread().Put(tx, m.Seq, true)
	} else {
		forgetClientID(tx, c, m)
		if m.Recalled || m.isAnnouncement() {
			c.NeverUnread().Put(tx, m.Seq, false)
		}
	}
	s.changed(tx, Rewritten, c, m.Seq)
}

func eraseParts(tx *timeline.Tx, c conv.Conv) {
	for _, part := range allParts {
		part.eraseConversation(tx, c)
	}
}
