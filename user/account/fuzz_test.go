package account

import (
	"slices"
	"testing"
)

func FuzzPrivacyFlag(f *testing.F) {
	f.Add("messages=request, invites=contacts,follows=anyone discoverable=true")
	f.Add("messages=nobody,=")
	f.Fuzz(func(t *testing.T, list string) {
		var p Privacy
		if p.Set(list) != nil {
			return
		}
		if !slices.Contains([]string{"", "anyone", "request", "contacts"}, p.Messages) ||
			!slices.Contains([]string{"", "anyone", "contacts"}, p.Invites) || !slices.Contains([]string{"", "anyone", "request"}, p.Follows) {
			t.Errorf("%q was taken for %+v", list, p)
		}
	})
}
