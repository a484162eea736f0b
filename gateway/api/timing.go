package api

import (
	"cmp"
	"time"
)

// Timing holds a connection's intervals. A zero field stands for the protocol's own value.
type Timing struct {
	// Connect is how long a client has to authenticate.
	Connect time.Duration
	// Ping is the time between pings, and how long a pong may take.
	Ping time.Duration
	// SlowWrite is how long one write may block before the client is too slow.
	SlowWrite time.Duration
	// SlowHTTP is how long each 32 KiB of an HTTP body may take, in either direction.
	SlowHTTP time.Duration
	// CoreTurn is how long a request keeps one of its user's cores. By then it is probably waiting for something else.
	CoreTurn time.Duration
}

// OrDefaults fills in the zero fields.
func (t Timing) OrDefaults() Timing {
	return Timing{
		cmp.Or(t.Connect, 10*time.Second), cmp.Or(t.Ping, 25*time.Second), cmp.Or(t.SlowWrite, 15*time.Second),
		cmp.Or(t.SlowHTTP, 30*time.Second), cmp.Or(t.CoreTurn, 250*time.Millisecond),
	}
}
