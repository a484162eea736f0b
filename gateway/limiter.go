package gateway

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
)

const (
	writeBurst, readBurst = 200, 2000
	// Reads may come this many times as often as writes, and no less often than leastReads a second.
	readsPerWrite, leastReads = 10, 500
)

// limiter holds each user's reads, or their writes, to a rate, on this node. A nil limiter admits all.
type limiter struct {
	perSecond float64
	burst     int
	refusal   string
	buckets   *recent.Map[*rate.Limiter]
}

func newLimiters(writesPerSecond float64) (reads, writes *limiter) {
	if writesPerSecond <= 0 {
		return nil, nil
	}
	return newLimiter("reads", max(readsPerWrite*writesPerSecond, leastReads), readBurst), newLimiter("writes", writesPerSecond, writeBurst)
}

func newLimiter(what string, perSecond float64, burst int) *limiter {
	// A user who is forgotten gets a full bucket, so one is kept until it would be full anyway.
	refill := time.Duration(float64(burst) / max(perSecond, 0.001) * float64(time.Second))
	return &limiter{
		perSecond: perSecond, burst: burst, buckets: recent.New[*rate.Limiter](max(refill, recent.Life)),
		refusal: fmt.Sprintf("a user may make %g %s a second, in bursts of %d", perSecond, what, burst),
	}
}

func (l *limiter) admit(user string) error {
	if l == nil {
		return nil
	}
	bucket, known := l.buckets.Get(user)
	if !known {
		bucket = l.buckets.Add(user, rate.NewLimiter(rate.Limit(l.perSecond), l.burst))
	}
	now := time.Now()
	if bucket.AllowN(now, 1) {
		return nil
	}
	return &problem.Error{
		Code: problem.RateLimited, Message: l.refusal,
		RetryAfterMS: max(int64(math.Ceil((1-bucket.TokensAt(now))/l.perSecond*1000)), 1),
	}
}
