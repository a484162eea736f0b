package call

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// All that the package stores.
//
//	owner          rows
//	call:<id>      "call": record
//	calls:<conv>   "current": the ID of the two users' call, until it ends; and the records of client IDs
//	user           "line": the ID of the last call that took it

const recordPrefix = "call:"

func recordKey(id timeline.ID) timeline.Key {
	return id.Slot().Owner(recordPrefix + id.String()).Key("call")
}

func pairOwner(conv string) timeline.Owner { return timeline.SlotOf(conv).Owner("calls:" + conv) }
func currentKey(conv string) timeline.Key  { return pairOwner(conv).Key("current") }
func lineKey(user string) timeline.Key     { return account.Owner(user).Key("line") }

func idAt(s timeline.Source, key timeline.Key) timeline.ID {
	return codec.Decode[timeline.ID](s.Get(key))
}

// The states of a call, and the reasons for which it ends.
const (
	ringing, active, ended = "ringing", "active", "ended"

	declined, cancelled, missed = "declined", "cancelled", "missed"
	busy, completed, lost       = "busy", "completed", "lost"
)

// Call is a call as its two users see it.
type Call struct {
	ID         timeline.ID `json:"id"`
	Conv       string      `json:"conv" is:"as=Conv"`
	From       string      `json:"from" doc:"The caller, or empty once they are erased."`
	To         string      `json:"to" doc:"The callee, or empty once they are erased."`
	Video      bool        `json:"video"`
	State      string      `json:"state" is:"enum=ringing|active|ended"`
	Reason     string      `json:"reason,omitzero" is:"enum=declined|cancelled|missed|busy|completed|lost" doc:"Why it ended."`
	CreatedAt  api.Time    `json:"created_at" is:"required"`
	AnsweredAt api.Time    `json:"answered_at,omitzero"`
	EndedAt    api.Time    `json:"ended_at,omitzero"`
}

// Schema names the type.
func (Call) Schema() api.Schema { return api.Schema{Name: "Call"} }

func (c Call) isLive() bool { return c.State == ringing || c.State == active }

func (c Call) has(user string) bool { return user != "" && (user == c.From || user == c.To) }

// users leaves out one who is erased.
func (c Call) users() (users []string) {
	for _, user := range []string{c.From, c.To} {
		if user != "" {
			users = append(users, user)
		}
	}
	return users
}

// record is a stored call. That of a call which does not exist is zero.
type record struct {
	Call
	// Dialling lasts until the call has both lines. Nobody has been told of it yet.
	Dialling bool                   `json:"dialling,omitzero"`
	Caller   side                   `json:"caller"`
	Callee   side                   `json:"callee"`
	Unknown  timeline.UnknownFields `json:",embed"`
}

// side is what a call keeps of one of its users.
type side struct {
	Device string `json:"device,omitzero"`
	// ClientID is that of the user's call.start. The callee has one if they called at the same time.
	ClientID    string   `json:"client_id,omitzero"`
	AbsentSince api.Time `json:"absent_since,omitzero"`
}

func recordOf(s timeline.Source, id timeline.ID) (r record) {
	if id != 0 { // which a free line has, and whose slot a command may not hold
		r, _ = timeline.GetJSON[record](s, recordKey(id))
	}
	return r
}

func (r *record) put(tx *timeline.Tx) { timeline.PutJSON(tx, recordKey(r.ID), r) }

// sides returns the side of one of the call's users, and the other user with theirs.
func (r *record) sides(user string) (own *side, peer string, theirs *side) {
	if user == r.From {
		return &r.Caller, r.To, &r.Callee
	}
	return &r.Callee, r.From, &r.Caller
}

// news is the payload of the fan-out that tells both users of a change.
type news struct {
	ID timeline.ID
	// Rings is the callee, if the change is that the call rings.
	Rings string
}

// publish stores a call whose state has changed, with the duty to tell its users.
func (s *Service) publish(tx *timeline.Tx, r *record) {
	r.Dialling = false
	r.put(tx)
	n := news{ID: r.ID}
	if r.State == ringing {
		n.Rings = r.To
	}
	s.news.Send(tx, r.users(), codec.Encode(n), timeline.EncodeJSON(tx, r.Call))
}

func (s *Service) land(tx *timeline.Tx, user string, payload, preview []byte) {
	if account.IsErased(tx, user) {
		return
	}
	n := codec.Decode[news](payload)
	s.updated.Append(tx, user, codec.Encode(n.ID), preview)
	if n.Rings == user {
		for _, observer := range s.observers {
			observer(tx, user, n.ID)
		}
	}
}

func fill(s timeline.Source, user string, ref []byte) []byte {
	if r := recordOf(s, codec.Decode[timeline.ID](ref)); r.has(user) {
		return timeline.EncodeJSON(s, r.Call)
	}
	return nil
}
