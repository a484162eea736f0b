package conv

import (
	"slices"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// A conversation has exactly one name, or two spellings could split its history.
func FuzzConvName(f *testing.F) {
	f.Add("conv:a%3Ab:c%25", "a:b", "%3A")
	f.Add("group:2136466425076604930", "张三", "张三")
	f.Add("thread:2136466425076604930", "a", "b")
	f.Add(Keyed(Channel, "order-17").Name, "a", "b")
	f.Fuzz(func(t *testing.T, name, a, b string) {
		switch c, err := Parse(name); {
		case err != nil && !problem.Invalid.Is(err):
			t.Errorf("%q gave %v", name, err)
		case err == nil && (c.Name != name || c.Owner.Name() != name || c.Kind == Direct && c != Between(c.B, c.A)):
			t.Errorf("%q was taken for %+v", name, c)
		}
		if api.CheckID("", a) == nil && api.CheckID("", b) == nil {
			if back, err := Parse(Between(a, b).Name); err != nil || back != Between(b, a) {
				t.Errorf("%q and %q came back as %+v, %v", a, b, back, err)
			}
		}
	})
}

func TestASeqSetCountsAcrossRows(t *testing.T) {
	storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))(func(tx *timeline.Tx) {
		set := Numbered(Group, 1).NeverUnread()
		for _, seq := range []uint64{1, 7, 8, 4095, 4096, 4097, 20000} {
			set.Put(tx, seq, true)
		}
		set.Put(tx, 7, false)
		for bounds, want := range map[[2]uint64]uint64{{0, 99999}: 6, {1, 8}: 1, {4095, 4096}: 1, {8, 19999}: 3, {4096, 20000}: 2, {9, 3}: 0} {
			if got := set.Count(tx, timeline.Spans{}.With(timeline.Span{First: bounds[0] + 1, Last: bounds[1]})); got != want {
				t.Errorf("%v holds %d, want %d", bounds, got, want)
			}
		}
	})
}

func TestHasByNULMatchesWholeUsers(t *testing.T) {
	for _, users := range [][]string{nil, {"ann"}, {"ann", "bob"}, {"anna", "ann", "cat"}, {"joann", "anna", "hann"}} {
		for _, user := range []string{"ann", "bob", "an", "anna"} {
			if got := HasByNUL(JoinByNUL(users), user); got != slices.Contains(users, user) {
				t.Errorf("%q in %q: %v", user, users, got)
			}
		}
	}
}
