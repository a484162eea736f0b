package gateway

import (
	"fmt"
	"math"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
)

const (
	burst = 200
	// A user who is forgotten gets a full bucket, which is what an idle one has anyway.
	limitedUsers = 100_000
)

// limiter holds each user's writes to a rate, on this node.
type limiter struct {
	perSecond float64
	buckets   *lru.Cache[string, *rate.Limiter]
}

func newLimiter(perSecond float64) *limiter {
	buckets, _ := lru.New[string, *rate.Limiter](limitedUsers) // fails only for a size of zero
	return &limiter{perSecond, buckets}
}

func (l *limiter) admit(op *api.Operation, caller api.Caller) error {
	if l.perSecond <= 0 || caller.Admin || caller.User == "" || !op.Writes() {
		return nil
	}
	bucket, known := l.buckets.Get(caller.User)
	if !known {
		bucket = rate.NewLimiter(rate.Limit(l.perSecond), burst)
		if raced, known, _ := l.buckets.PeekOrAdd(caller.User, bucket); known {
			bucket = raced
		}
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
