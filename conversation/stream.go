package conversation

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A streamed message keeps its first text, and each part is a row of its own, so a part costs the same
// however many came before. Reads join them up. At the end they are folded into the message, and dropped
// a while later, when no read that began before the end is left.

const (
	defaultSilence = 2 * time.Minute
	maxParts       = 1 << 16
	partPrefix     = "part/"
)

type streams struct {
	service *Service
	silence time.Duration
	watch   *timeline.Job[messageRef]
	append  *timeline.Command[appendCommand, appended]
}

// streamState shares a partition with the parts, so the two change together. It outlives them, so that
// a repeat of the last part stays harmless.
type streamState struct {
	parts, bytes uint64
	lastAt       api.Time
	ended        bool
	Later        codec.Rest
}

func (c conv) streamPartition(seq uint64) timeline.Partition {
	return c.owner.Part("stream/" + strconv.FormatUint(seq, 10))
}

func (c conv) streamKey(seq uint64) timeline.Key { return c.streamPartition(seq).Key("state") }

func (c conv) partKey(seq, part uint64) timeline.Key {
	return c.streamPartition(seq).Key(partPrefix + timeline.ID(part).Row())
}

func (c conv) stream(s timeline.Source, seq uint64) streamState {
	return codec.Decode[streamState](s.Get(c.streamKey(seq)))
}

// streamedSoFar returns a streamed message with its parts.
func (c conv) streamedSoFar(s timeline.Source, first stored) *message {
	m := first.parse(s)
	var text strings.Builder
	text.WriteString(m.Text)
	for _, part := range s.Scan(c.streamPartition(first.seq).Prefix(partPrefix, maxParts)) {
		text.Write(part.Value)
		m.Version++
	}
	m.Text = text.String()
	return m
}

// dropParts returns how many there were.
func (c conv) dropParts(tx *timeline.Tx, seq uint64) uint64 {
	rows := c.streamPartition(seq).Prefix(partPrefix, 0)
	tx.DeleteRange(rows.Partition, rows.From, rows.Until)
	return c.stream(tx, seq).parts
}

// dropEndedParts is for a message whose text goes. If it was streamed a moment ago, its parts still have that text.
func (c conv) dropEndedParts(tx *timeline.Tx, seq uint64) {
	if c.stream(tx, seq).ended {
		c.dropParts(tx, seq)
	}
}

func newStreams(s *Service) *streams {
	ss := &streams{service: s, silence: cmp.Or(s.options.StreamSilence, defaultSilence)}
	ss.append = timeline.Define(s.options.DB, "message.append", (*appendCommand).plan, ss.runAppend)
	ss.watch = timeline.NewJob(s.options.DB, "message.stream", timeline.Feed, func(_ context.Context, ref messageRef) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error { ss.lookAt(tx, ref); return nil }}, nil
	})
	return ss
}

// streamPart is the chunks of a streamed message.
type streamPart struct{ partDefaults }

func (streamPart) added(s *Service, tx *timeline.Tx, c conv, first stored, _ bool) {
	if first.is(isStreaming) {
		state := streamState{bytes: uint64(len(first.parse(tx).Text)), lastAt: api.TimeOf(tx.Now())}
		tx.Put(c.streamKey(first.seq), codec.Encode(state))
		s.streams.watch.StartAt(tx, c.owner.Slot(), messageRef{c, first.seq}, tx.Now().Add(s.streams.silence))
	}
}

func (streamPart) changesView(m stored) bool { return m.is(isStreaming) }

func (streamPart) show(from timeline.Source, viewer actor, m stored) stored {
	m.json = timeline.EncodeJSON(from, viewer.Conv.streamedSoFar(from, m))
	return m
}

func (streamPart) erase(_ *Service, tx *timeline.Tx, c conv, m *message, why ending) {
	switch {
	case why == byRecall && m.Streaming:
		m.Version += c.dropParts(tx, m.Seq) // readers have seen a version for each
	case why == byRecall:
		c.dropEndedParts(tx, m.Seq)
	case m.Version > 1 || m.Streaming: // or it was never streamed
		tx.DeleteRange(c.streamPartition(m.Seq), "", "\xff")
	}
}

func (streamPart) eraseUser(tx *timeline.Tx, who actor, m *message) bool {
	if key := who.Conv.streamKey(m.Seq); m.From == who.User && tx.Get(key) != nil {
		if chunks := who.Conv.dropParts(tx, m.Seq); m.Streaming {
			m.Version += chunks
		}
		tx.Delete(key)
	}
	return false
}

// lookAt ends a stream that has been silent, and drops the parts of one that has long ended.
func (ss *streams) lookAt(tx *timeline.Tx, ref messageRef) {
	c := ref.Conv
	state, m := c.stream(tx, ref.Seq), storedOf(c.messages().Event(tx, ref.Seq))
	switch due := state.lastAt.Time().Add(ss.silence); {
	case due.After(tx.Now()):
		ss.watch.StartAt(tx, c.owner.Slot(), ref, due)
	case m.is(isStreaming) && !c.isGone(tx, m.seq):
		ss.end(tx, c, m, state, 1)
		ss.watch.StartAt(tx, c.owner.Slot(), ref, tx.Now().Add(ss.silence))
	default:
		c.dropParts(tx, ref.Seq)
	}
}

// end folds the parts into the message. It raises the version unless a last part just has.
func (ss *streams) end(tx *timeline.Tx, c conv, first stored, state streamState, raise uint64) {
	state.ended, state.lastAt = true, api.TimeOf(tx.Now())
	tx.Put(c.streamKey(first.seq), codec.Encode(state))
	m := c.streamedSoFar(tx, first)
	m.Streaming, m.Version = false, m.Version+raise-1
	if tx.Failed() {
		return
	}
	s := ss.service
	s.tellChanged(tx, c, c.replace(tx, m))
	s.tell(tx, c, c.delivery().missedByChanges(tx, c, m.Seq), news{what: wasChanged, seq: m.Seq}, nil)
	s.changed(tx, Sent, c, m.Seq, "")
}

type partFields struct {
	Part uint64 `json:"part" is:"required,min=1,max=65536" doc:"1, 2, 3…"`
	Text string `json:"text" is:"text"`
}

type appendRequest struct {
	messageRequest
	partFields
	Done bool `json:"done" doc:"This is the last part."`
}

type appendCommand struct {
	messageCommand
	partFields
	Done bool `json:"done"`
	// Refusal is the answer unless this is a resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

// appended leaves out the text so far, which would make a stream cost the square of its length.
type appended struct {
	messageRef
	Part      uint64 `json:"part"`
	Version   uint64 `json:"version"`
	Duplicate bool   `json:"duplicate,omitzero"`
}

type partData struct {
	messageRef
	Part uint64 `json:"part"`
	Text string `json:"text"`
}

const partPush api.Push[partData] = "part"

func (ss *streams) beginAppend(ctx context.Context, caller api.Caller, r *appendRequest) (api.Pending, error) {
	target, err := ss.service.writeCommand(ctx, caller, r.messageRequest, true)
	if err == nil && (r.Part == 0 || r.Part > maxParts) {
		err = problem.Invalid.Errorf("part must be 1 to %d", maxParts)
	}
	return ss.append.Bind(&appendCommand{target, r.partFields, r.Done, caller.Refusal()}), cmp.Or(err, api.CheckText(r.Text))
}

// textSoFar is what the hook is told of a part's message.
func (ss *streams) textSoFar(ctx context.Context, caller api.Caller, request any) (map[string]any, error) {
	in, err := ss.service.messageCommand(ctx, caller, request.(*appendRequest).messageRequest)
	if err != nil {
		return nil, err
	}
	return timeline.Read(ctx, ss.service.options.DB, func(v *timeline.View) (map[string]any, error) {
		_, m, err := in.open(v)
		if err != nil {
			return nil, err
		}
		m.json = m.render(v, in.Conv, backend)
		return map[string]any{"text_so_far": m.parse(v).Text}, nil
	})
}

func (ss *streams) runAppend(tx *timeline.Tx, in *appendCommand) (appended, error) {
	c, ref := in.Conv, messageRef{in.Conv, in.Seq}
	caller, m, err := in.open(tx)
	if err != nil {
		return appended{}, err
	}
	state, version := c.stream(tx, in.Seq), m.version()
	if m.is(isStreaming) {
		version += state.parts
	}
	switch {
	case m.from != in.User:
		return appended{}, problem.Forbidden.Errorf("only its author may append to a message")
	case !m.is(isStreaming) && m.parse(tx).Recalled:
		return appended{}, errRecalled
	case in.Part <= state.parts:
		return appended{ref, in.Part, version, true}, nil
	case !m.is(isStreaming):
		return appended{}, problem.Conflict.Errorf("the message is not being streamed, or has ended")
	case in.Part > state.parts+1:
		return appended{}, problem.Conflict.Errorf("part %d must come first", state.parts+1)
	case in.Refusal != nil:
		return appended{}, in.Refusal
	}
	state.parts, state.bytes, state.lastAt = in.Part, state.bytes+uint64(len(in.Text)), api.TimeOf(tx.Now())
	if err := cmp.Or(in.Permit.mayWrite(tx, in.actor, caller, tx.Now()), api.CheckSize("the whole text", int(state.bytes), api.MaxTextBytes)); err != nil {
		return appended{}, err
	}
	tx.Put(c.partKey(in.Seq, in.Part), []byte(in.Text))
	tx.Put(c.streamKey(in.Seq), codec.Encode(state))
	frame, err := partPush.Frame(partData{ref, in.Part, in.Text})
	tx.Fail(err)
	c.delivery().streamed(ss.service, tx, c, in.Seq, frame)
	if in.Done {
		ss.end(tx, c, m, state, 0)
	}
	return appended{ref, in.Part, version + 1, false}, nil
}
