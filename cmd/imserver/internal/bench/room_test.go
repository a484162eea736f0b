package bench

import (
	"maps"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
)

func TestARoomNamesEachFault(t *testing.T) {
	first, second := newText(1, 20), newText(2, 20)
	type got struct {
		seq  int64
		text string
	}
	for name, c := range map[string]struct {
		received []got
		faults   map[string]int
	}{
		"whole":        {[]got{{1, first}, {2, second}}, nil},
		"last lost":    {[]got{{1, first}}, map[string]int{faultLost: 1}},
		"first lost":   {[]got{{2, second}}, map[string]int{faultLost: 1, faultDisordered: 1}},
		"pushed twice": {[]got{{1, first}, {1, first}, {2, second}}, map[string]int{faultRepeated: 1}},
		"stored twice": {[]got{{1, first}, {2, first}, {3, second}}, map[string]int{faultWrong: 1}},
		"altered":      {[]got{{1, first}, {2, second + "!"}}, map[string]int{faultWrong: 1, faultLost: 1}},
	} {
		r := &runner{report: Report{Faults: map[string]int{}}}
		rm, m := &room{r: r, underway: map[string]*pending{}}, new(participant)
		var sent []*pending
		for _, text := range []string{first, second} {
			f := &pending{text: text, missing: 1, received: make(chan struct{})}
			rm.underway[textID(text)], sent = f, append(sent, f)
		}
		for _, g := range c.received {
			rm.received(m, &client.Message{Seq: g.seq, Text: g.text})
		}
		for _, f := range sent {
			rm.await(t.Context(), f, time.Now())
		}
		if !maps.Equal(r.report.Faults, c.faults) {
			t.Errorf("%s: got %v, want %v", name, r.report.Faults, c.faults)
		}
	}
}
