package feed

import (
	"cmp"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// A verdict is what was decided about a post or a comment before its command. A resend is a duplicate
// whatever it says.
type verdict struct {
	// Sent is the digest of the request as the client sent it, if the hook may have changed it.
	Sent timeline.Digest `json:"sent,omitzero"`
	// Refusal answers a request that is no resend.
	Refusal *problem.Error `json:"refusal,omitzero"`
}

// verdictOf takes what the hook made of a request. sent gives the digest of the original.
func verdictOf(c api.Caller, sent func() timeline.Digest) verdict {
	if c.Vetting == nil {
		return verdict{}
	}
	return verdict{sent(), c.Refusal()}
}

// once is Once.Do under a verdict.
func (v verdict) once(tx *timeline.Tx, once timeline.Once, digest timeline.Digest, create func() (uint64, error)) (made uint64, duplicate bool, _ error) {
	return once.Do(tx, cmp.Or(v.Sent, digest), func() (uint64, error) {
		if v.Refusal != nil {
			return 0, v.Refusal
		}
		return create()
	})
}
