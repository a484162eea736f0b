package gateway

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
)

const (
	writeBurst, readBurst = 200, 2000
	// Reads may come this many times as often as writes, and no less often than leastReads a second.
	readsPerWrite, leastReads = 10, 500

	// A request counts once more for each so much work that it causes, as a timeline.Meter counts it. A message to
	// 200 members stays below the first. The second is lower since reads may come more often.
	workPerWrite, workPerRead = 1000, 250
	// maxDebt bounds a user's wait, since others decide much of what that user's requests cost.
	maxDebt = 30 * time.Second
)

// limiter holds each user's reads, or their writes, to a rate, on this node. A request takes one token to be
// admitted. The rest of its cost is known only at its end, and may leave the bucket in debt. A nil limiter admits all.
type limiter struct {
	perSecond float64
	burst     int
	work      int // that counts as one request
	refusal   string
	buckets   *recent.Map[*rate.Limiter]
}

func newLimiters(writesPerSecond float64) (reads, writes *limiter) {
	if writesPerSecond <= 0 {
		return nil, nil
	}
	return newLimiter("reads", max(readsPerWrite*writesPerSecond, leastReads), readBurst, workPerRead), newLimiter("writes", writesPerSecond, writeBurst, workPerWrite)
}

func newLimiter(what string, perSecond float64, burst, work int) *limiter {
	// A user who is forgotten gets a full bucket, so one is kept until it would be full anyway.
	refill := time.Duration(float64(burst) / max(perSecond, 0.001) * float64(time.Second))
	return &limiter{
		perSecond: perSecond, burst: burst, work: work, buckets: recent.New[*rate.Limiter](max(refill+maxDebt, recent.Life)),
		refusal: fmt.Sprintf("a user may make %g %s a second, in bursts of %d, and one that causes much work counts as several", perSecond, what, burst),
	}
}

// limiterOf returns nil for a request that is exempt.
func (g *Gateway) limiterOf(op *api.Operation, caller api.Caller) *limiter {
	switch {
	case isExempt(op, caller):
		return nil
	case op.Writes():
		return g.writes
	}
	return g.reads
}

func isExempt(op *api.Operation, caller api.Caller) bool {
	return caller.Admin || caller.User == "" || op.Name == "ping"
}

func (l *limiter) bucketOf(user string) *rate.Limiter {
	bucket, known := l.buckets.Get(user)
	if !known {
		bucket = l.buckets.Add(user, rate.NewLimiter(rate.Limit(l.perSecond), l.burst))
	}
	return bucket
}

// take refuses a user who has fewer than n tokens. With zero it refuses only one who is in debt.
func (l *limiter) take(user string, n int) error {
	if l == nil {
		return nil
	}
	bucket, now := l.bucketOf(user), time.Now()
	if bucket.AllowN(now, n) {
		return nil
	}
	return &problem.Error{
		Code: problem.RateLimited, Message: l.refusal,
		RetryAfterMS: max(int64(math.Ceil((1-bucket.TokensAt(now))/l.perSecond*1000)), 1),
	}
}

// charge takes the rest of a request's cost. It never blocks, since shard writers call it.
func (l *limiter) charge(user string, meter *timeline.Meter) {
	if l == nil || meter.Work() < l.work {
		return
	}
	bucket, now := l.bucketOf(user), time.Now()
	for owed := min(meter.Work()/l.work, int(bucket.TokensAt(now)+maxDebt.Seconds()*l.perSecond)); owed > 0; owed -= l.burst {
		bucket.ReserveN(now, min(owed, l.burst)) // it reserves no more than a burst at a time
	}
}
