package gateway

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/recent"
)

const burst = 200

// limiter holds each user's writes to a rate, on this node.
type limiter struct {
	perSecond float64
	buckets   *recent.Map[*rate.Limiter]
}

func newLimiter(perSecond float64) *limiter {
	// A user who is forgotten gets a full bucket, so one is kept until it would be full anyway.
	refill := time.Duration(burst / max(perSecond, 0.001) * float64(time.Second))
	return &limiter{perSecond, recent.New[*rate.Limiter](max(refill, recent.Life))}
}

func (l *limiter) admit(op *api.Operation, caller api.Caller) error {
	if l.perSecond <= 0 || caller.Admin || caller.User == "" || !op.Writes() {
		return nil
	}
	bucket, known := l.buckets.Get(caller.User)
	if !known {
		bucket = l.buckets.Add(caller.User, rate.NewLimiter(rate.Limit(l.perSecond), burst))
	}
	now := time.Now()
	if bucket.AllowN(now, 1) {
		return nil
	}
	return &problem.Error{
		Code:         problem.RateLimited,
		Message:      fmt.Sprintf("a user may make %g writes a second, in bursts of %d", l.perSecond, burst),
		RetryAfterMS: max(int64(math.Ceil((1-bucket.TokensAt(now))/l.perSecond*1000)), 1),
	}
}
