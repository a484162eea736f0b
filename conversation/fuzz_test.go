package conversation

import (
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// A conversation has exactly one name, or two spellings could split its history.
func FuzzConvName(f *testing.F) {
	f.Add("conv:a%3Ab:c%25", "a:b", "%3A")
	f.Add("group:2136466425076604930", "张三", "张三")
	f.Add("thread:2136466425076604930", "a", "b")
	f.Add(keyedConv(channel, "order-17").name, "a", "b")
	f.Fuzz(func(t *testing.T, name, a, b string) {
		switch c, err := parseConv(name); {
		case err != nil && !problem.Invalid.Is(err):
			t.Errorf("%q gave %v", name, err)
		case err == nil && (c.name != name || c.owner.Name() != name || c.kind == direct && c != directConv(c.b, c.a)):
			t.Errorf("%q was taken for %+v", name, c)
		}
		if api.CheckID("", a) == nil && api.CheckID("", b) == nil {
			if back, err := parseConv(directConv(a, b).name); err != nil || back != directConv(b, a) {
				t.Errorf("%q and %q came back as %+v, %v", a, b, back, err)
			}
		}
	})
}
