package gateway

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/clock"
)

// A user's requests take turns twice. Turns at reading and at writing bound the memory that they hold. Turns at the
// processor leave cores free for everyone else: the rate limit charges a request only once it has run, and Go's
// scheduler would let each of a user's costly requests keep a core for 10 ms at a time. A socket's ordered write
// gives its core back once it has started, so that many can share a commit.

const (
	// pollTurn is how long a long poll keeps its turn at reading: enough to make a page of what is there already.
	pollTurn = 100 * time.Millisecond
	// briefCoreTurn is how long a request that is meant to wait, for news or for the hook, keeps a core.
	briefCoreTurn = 10 * time.Millisecond
	// largeBytes is the size past which a request may name enough users, or have enough text, to be costly to vet.
	largeBytes = 8 << 10
)

// turn is a place among a bounded number. The zero turn has none.
type turn struct {
	places chan struct{}
	timer  *time.Timer // gives it back early
}

// takeTurn waits for a place, unless places is nil. A limit that is not zero ends the turn after that long.
func takeTurn(ctx context.Context, places chan struct{}, limit time.Duration) (turn, error) {
	if places == nil {
		return turn{}, nil
	}
	select {
	case places <- struct{}{}:
	default:
		select {
		case places <- struct{}{}:
		case <-ctx.Done():
			return turn{}, ctx.Err()
		}
	}
	t := turn{places: places}
	if limit > 0 {
		t.timer = time.AfterFunc(limit, func() { <-places })
	}
	return t, nil
}

func (t turn) end() {
	if t.places != nil && (t.timer == nil || t.timer.Stop()) {
		<-t.places
	}
}

func (s *share) takeCore(ctx context.Context, willWait bool) (turn, error) {
	if willWait {
		return takeTurn(ctx, s.cores, briefCoreTurn)
	}
	return takeTurn(ctx, s.cores, s.all.coreTurn)
}

// withTurn waits until the request may run. Even after an error, the claim that it returns must be released.
func (cl claim) withTurn(ctx context.Context, op *api.Operation) (_ claim, err error) {
	if cl.share == nil {
		return cl, nil
	}
	places, limit := cl.share.reads, time.Duration(0)
	if op.Writes() {
		places = cl.share.writes
	}
	if cl.poll {
		limit = pollTurn
	}
	cl.turn, err = takeTurn(ctx, places, limit)
	if err == nil && cl.share.bytes.Load() >= maxUserBytesWithReplies { // its reply would only be dropped
		err = errManyBytes
	}
	return cl, err
}

// awaitTurn is claim.withTurn, with a core too. It then refuses a user whom their other requests have put in debt
// meanwhile. Otherwise a whole burst of costly requests would run before the first was charged.
func (g *Gateway) awaitTurn(ctx context.Context, cl claim, op *api.Operation, caller api.Caller) (claim, error) {
	cl, err := cl.withTurn(ctx, op)
	if err == nil && cl.share != nil {
		cl.core, err = cl.share.takeCore(ctx, cl.poll)
	}
	if err != nil {
		return cl, err
	}
	return cl, g.limiterOf(op, caller).take(caller.User, 0)
}

// vetInTurn is vet, with a core for a large request.
func (g *Gateway) vetInTurn(ctx context.Context, cl claim, op *api.Operation, caller api.Caller, rights *session.Rights, request any) (api.Caller, error) {
	if cl.bytes > largeBytes {
		core, err := cl.share.takeCore(ctx, g.options.Gate.Hook.Asks(op, caller))
		if err != nil {
			return caller, err
		}
		defer core.end()
	}
	return g.vet(ctx, op, caller, rights, request)
}

// prepareChannels is Follower.Prepare, with a core, since it reads each of the user's channels.
func (g *Gateway) prepareChannels(ctx context.Context, user string) (func(api.Connection), error) {
	share := g.shares.hold(user)
	defer share.letGo()
	core, err := share.takeCore(ctx, false)
	if err != nil {
		return nil, err
	}
	defer core.end()
	return g.options.Channels.Prepare(ctx, user)
}

// read runs a read that no request asked for, and that so cannot be refused, once the user has room for it.
func (s *share) read(ctx context.Context, read func(context.Context)) {
	for !s.readIfRoom(ctx, read) && clock.Sleep(ctx, shareRetry) {
	}
}

func (s *share) readIfRoom(ctx context.Context, read func(context.Context)) bool {
	reading, err := takeTurn(ctx, s.reads, 0)
	defer reading.end()
	if err != nil || s.full() {
		return false
	}
	core, err := s.takeCore(ctx, false)
	defer core.end()
	if err == nil {
		read(ctx)
	}
	return err == nil
}
