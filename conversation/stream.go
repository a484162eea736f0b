package conversation

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A streamed message keeps its first text. Each chunk (a "part" in the API) is added to a short tail, which
// becomes a row of its own when it is full. So a chunk costs the same however many came before, and a read, which
// joins them up, costs by the length of the text. At the end they are folded into the message, and dropped a while
// later, when no read that began before the end is left.

const (
	defaultSilence = 2 * time.Minute
	fullTail       = 512 // bytes
	chunkPrefix    = "part/"
)

type streams struct {
	service *Service
	silence time.Duration
	watch   *timeline.Job[conv.MessageRef]
	append  *timeline.Command[appendCommand, appended]
	// lastPush has a channel for each message whose chunks are being pushed, which the last of them closes.
	lastPush sync.Map
}

// streamState shares a partition with the chunks, so the two change together. It outlives them, so that
// a repeat of the last chunk stays harmless.
type streamState struct {
	chunks, bytes uint64
	lastAt        api.Time
	ended         bool
	// rowless counts the chunks that did not fill the tail. Format 2 has a row for each, and so has none.
	rowless uint64
	tail    string
	Unknown codec.Rest
}

func (state streamState) rows() uint64 { return state.chunks - state.rowless }

// addChunk is followed by storing the state.
func (state *streamState) addChunk(tx *timeline.Tx, c conv.Conv, seq uint64, text string) {
	state.chunks, state.bytes, state.lastAt = state.chunks+1, state.bytes+uint64(len(text)), api.TimeOf(tx.Now())
	if state.tail += text; len(state.tail) < fullTail {
		state.rowless++
		return
	}
	tx.Put(chunkKey(c, seq, state.rows()), []byte(state.tail))
	state.tail = ""
}

// textAfter returns the text of the chunks, less that of the first rows.
func (state streamState) textAfter(s timeline.Source, c conv.Conv, seq, rows uint64) string {
	var keys []timeline.Key
	for row := rows + 1; row <= state.rows(); row++ {
		keys = append(keys, chunkKey(c, seq, row))
	}
	s.Prefetch(keys...)
	var text []byte
	for _, key := range keys {
		text = append(text, s.Get(key)...)
	}
	return string(text) + state.tail
}

func streamPartition(c conv.Conv, seq uint64) timeline.Partition {
	return c.Owner.Part("stream/" + strconv.FormatUint(seq, 10))
}

func streamKey(c conv.Conv, seq uint64) timeline.Key { return streamPartition(c, seq).Key("state") }

func chunkKey(c conv.Conv, seq, row uint64) timeline.Key {
	return streamPartition(c, seq).Key(chunkPrefix + timeline.ID(row).Row())
}

func streamStateOf(s timeline.Source, c conv.Conv, seq uint64) streamState {
	return codec.Decode[streamState](s.Get(streamKey(c, seq)))
}

// streamedSoFar returns a streamed message with its chunks.
func streamedSoFar(s timeline.Source, c conv.Conv, first conv.Stored) *message {
	m, state := parseMessage(s, first), streamStateOf(s, c, first.Seq)
	m.Text += state.textAfter(s, c, first.Seq, 0)
	m.Version, m.Parts = m.Version+state.chunks, state.chunks
	return m
}

// dropChunks returns how many there were.
func dropChunks(tx *timeline.Tx, c conv.Conv, seq uint64) uint64 {
	rows := streamPartition(c, seq).Prefix(chunkPrefix, 0)
	tx.DeleteRange(rows.Partition, rows.From, rows.Until)
	state := streamStateOf(tx, c, seq)
	if state.tail != "" {
		state.tail = ""
		tx.Put(streamKey(c, seq), codec.Encode(state))
	}
	return state.chunks
}

// dropEndedChunks is for a message whose text goes. If it was streamed a moment ago, its chunks still have that text.
func dropEndedChunks(tx *timeline.Tx, c conv.Conv, seq uint64) {
	if streamStateOf(tx, c, seq).ended {
		dropChunks(tx, c, seq)
	}
}

func newStreams(s *Service) *streams {
	ss := &streams{service: s, silence: cmp.Or(s.options.StreamSilence, defaultSilence)}
	ss.append = timeline.Define(s.options.DB, "message.append", (*appendCommand).Plan, ss.runAppend)
	ss.watch = timeline.NewJob(s.options.DB, "message.stream", timeline.Feed, func(_ context.Context, ref conv.MessageRef) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error { ss.tend(tx, ref); return nil }}, nil
	})
	return ss
}

// streamPart is the chunks of a streamed message.
type streamPart struct {
	partDefaults
	Parts       uint64 `json:"parts,omitzero" doc:"How many parts it has so far, while it streams."`
	Interrupted bool   `json:"interrupted,omitzero" doc:"Its stream fell silent, or its author gave up. An edit of the text clears this."`
}

func (streamPart) added(s *Service, tx *timeline.Tx, c conv.Conv, first conv.Stored, _ bool) {
	if first.Is(conv.IsStreaming) {
		state := streamState{bytes: uint64(len(parseMessage(tx, first).Text)), lastAt: api.TimeOf(tx.Now())}
		tx.Put(streamKey(c, first.Seq), codec.Encode(state))
		s.streams.watch.StartAt(tx, c.Owner.Slot(), conv.MessageRef{Conv: c, Seq: first.Seq}, tx.Now().Add(s.streams.silence))
	}
}

func (streamPart) changesView(m conv.Stored) bool { return m.Is(conv.IsStreaming) }

func (streamPart) show(from timeline.Source, viewer membership.Actor, m conv.Stored) conv.Stored {
	m.JSON = timeline.EncodeJSON(from, streamedSoFar(from, viewer.Conv, m))
	return m
}

func (streamPart) erase(_ *Service, tx *timeline.Tx, c conv.Conv, m *message, why ending) {
	m.Interrupted = false
	switch {
	case why == byRecall && m.Streaming:
		m.Version += dropChunks(tx, c, m.Seq) // readers have seen a version for each
	case why == byRecall:
		dropEndedChunks(tx, c, m.Seq)
	case m.Version > 1 || m.Streaming: // or it was never streamed
		tx.DeleteRange(streamPartition(c, m.Seq), "", "\xff")
		tx.Delete(streamKey(c, m.Seq)) // which the rest of this commit must not store again
	}
}

func (streamPart) eraseUser(tx *timeline.Tx, who membership.Actor, m *message) bool {
	if key := streamKey(who.Conv, m.Seq); m.From == who.User && tx.Get(key) != nil {
		if chunks := dropChunks(tx, who.Conv, m.Seq); m.Streaming {
			m.Version += chunks
		}
		tx.Delete(key)
	}
	return false
}

// tend ends a stream that has been silent, and drops the chunks of one that has long ended.
func (ss *streams) tend(tx *timeline.Tx, ref conv.MessageRef) {
	c := ref.Conv
	state, m := streamStateOf(tx, c, ref.Seq), conv.StoredOf(c.Messages().Event(tx, ref.Seq))
	switch due := state.lastAt.Time().Add(ss.silence); {
	case due.After(tx.Now()):
		ss.watch.StartAt(tx, c.Owner.Slot(), ref, due)
	case m.Is(conv.IsStreaming) && !isGone(tx, c, m.Seq):
		ss.end(tx, c, m, state, 1, true)
		ss.watch.StartAt(tx, c.Owner.Slot(), ref, tx.Now().Add(ss.silence))
	default:
		dropChunks(tx, c, ref.Seq)
	}
}

// end folds the chunks into the message. It raises the version unless a last chunk just has.
func (ss *streams) end(tx *timeline.Tx, c conv.Conv, first conv.Stored, state streamState, raise uint64, interrupted bool) {
	state.ended, state.lastAt = true, api.TimeOf(tx.Now())
	tx.Put(streamKey(c, first.Seq), codec.Encode(state))
	m := streamedSoFar(tx, c, first)
	m.Streaming, m.Version = false, m.Version+raise-1
	m.Parts, m.Interrupted = 0, interrupted
	if tx.Failed() {
		return
	}
	indexMedia(tx, c, m.Seq, m.media(), true)
	s := ss.service
	s.tellChanged(tx, c, replaceMessage(tx, c, m))
	s.tell(tx, c, deliveryOf(c).missedByChanges(tx, c, m.Seq), conv.News{What: conv.WasChanged, Seq: m.Seq}, nil)
	s.changed(tx, Sent, c, m.Seq)
}

type partFields struct {
	Part uint64 `json:"part" is:"required,min=1,max=65536" doc:"1, 2, 3…"`
	Text string `json:"text" is:"text"`
}

type appendRequest struct {
	messageRequest
	partFields
	Done        bool `json:"done" doc:"This is the last part."`
	Interrupted bool `json:"interrupted" doc:"With done, says that the text is unfinished."`
}

type appendCommand struct {
	messageCommand
	partFields
	Done        bool `json:"done"`
	Interrupted bool `json:"interrupted,omitzero"`
	// Refusal is the answer unless this is a resend.
	Refusal   *problem.Error `json:"refusal,omitzero"`
	MaskSoFar int            `json:"mask_so_far,omitzero"`
	// Outsiders have left the conversation's team, and are not pushed the part.
	Outsiders []string `json:"outsiders,omitempty"`
	// PushedByCaller says that the writer pushes it to nobody.
	PushedByCaller bool `json:"pushed_by_caller,omitzero"`
}

// appended leaves out the text so far, which would make a stream cost the square of its length.
type appended struct {
	conv.MessageRef
	Part      uint64 `json:"part"`
	Version   uint64 `json:"version"`
	Duplicate bool   `json:"duplicate,omitzero"`
}

type partData struct {
	conv.MessageRef
	Part uint64 `json:"part"`
	Text string `json:"text"`
}

const partPush api.Push[partData] = "part"

func (ss *streams) beginAppend(ctx context.Context, caller api.Caller, r *appendRequest) (api.Pending, error) {
	target, err := ss.service.writeCommand(ctx, caller, r.messageRequest, true)
	in := &appendCommand{messageCommand: target, partFields: r.partFields, Done: r.Done, Interrupted: r.Interrupted, Refusal: caller.Refusal(), MaskSoFar: caller.MaskSoFar()}
	if err == nil {
		err = ss.planPush(ctx, in)
	}
	if in.PushedByCaller {
		return ss.thenPush(in.Text, ss.append.Bind(in)), err
	}
	return ss.append.Bind(in), err
}

// textSoFar returns the text that a chunk continues. It refuses a chunk that has overtaken another, since the text
// that it would be judged with is not the one that it would be stored after.
func (ss *streams) textSoFar(ctx context.Context, caller api.Caller, request any, whole bool) (string, error) {
	r := request.(*appendRequest)
	return readAs(ctx, ss.service, caller, r.Conv, func(v *timeline.View, who membership.Actor) (string, error) {
		_, m, err := who.Open(v, r.Seq)
		if err != nil {
			return "", err
		}
		if next := streamStateOf(v, who.Conv, r.Seq).chunks + 1; r.Part > next {
			return "", errGap(next)
		}
		if !whole {
			return recentText(v, who.Conv, m), nil
		}
		m.JSON = render(v, m, who.Conv, conv.Backend)
		return parseMessage(v, m).Text, nil
	})
}

func errGap(next uint64) error { return problem.Conflict.Errorf("part %d must come first", next) }

func (ss *streams) runAppend(tx *timeline.Tx, in *appendCommand) (appended, error) {
	c, ref := in.Conv, conv.MessageRef{Conv: in.Conv, Seq: in.Seq}
	caller, m, err := in.Open(tx, in.Seq)
	if err != nil {
		return appended{}, err
	}
	state, version := streamStateOf(tx, c, in.Seq), m.Version()
	if m.Is(conv.IsStreaming) {
		version += state.chunks
	}
	switch {
	case m.From != in.User:
		return appended{}, problem.Forbidden.Errorf("only its author may append to a message")
	case !m.Is(conv.IsStreaming) && parseMessage(tx, m).Recalled:
		return appended{}, errRecalled
	case in.Part <= state.chunks:
		return appended{ref, in.Part, version, true}, nil
	case !m.Is(conv.IsStreaming):
		return appended{}, problem.Conflict.Errorf("the message is not being streamed, or has ended")
	case in.Part > state.chunks+1:
		return appended{}, errGap(state.chunks + 1)
	case in.Refusal != nil:
		return appended{}, in.Refusal
	}
	if err := cmp.Or(in.Permit.maySend(tx, in.Actor, caller, tx.Now()), api.CheckSize("the whole text", int(state.bytes)+len(in.Text), api.MaxTextBytes)); err != nil {
		return appended{}, err
	}
	if in.MaskSoFar > 0 {
		m = maskStreamed(tx, c, m, &state, in.MaskSoFar)
	}
	state.addChunk(tx, c, in.Seq, in.Text)
	tx.Put(streamKey(c, in.Seq), codec.Encode(state))
	if !in.PushedByCaller {
		frame, err := partPush.Frame(partData{ref, in.Part, in.Text})
		tx.Fail(err)
		deliveryOf(c).streamed(ss.service, tx, c, in.Seq, frame, in.Outsiders)
	}
	if in.Done {
		ss.end(tx, c, m, state, 0, in.Interrupted)
	}
	return appended{ref, in.Part, version + 1, false}, nil
}
