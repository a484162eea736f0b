package feed

import (
	"testing"

	"github.com/imserver/imserver/feed/internal/activity"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

func TestActivityShedsItsOldestGroups(t *testing.T) {
	r := newRig(t, 100)
	r.commit(func(tx *timeline.Tx) {
		account.Create(tx, "ann")
		for id := range timeline.ID(3 * activity.Kept) {
			activity.Note(tx, "ann", kindLike, id+1, 1)
		}
	})
	groups, err := timeline.Read(t.Context(), r.db, func(v *timeline.View) ([]activity.Group, error) { return activity.Groups(v, "ann"), nil })
	if n := len(groups); err != nil || n < activity.Kept || n > activity.Kept*6/5 || groups[0].Post != 3*activity.Kept || int(groups[n-1].Post) != 3*activity.Kept-n+1 {
		t.Errorf("%d groups are left, %v", n, err)
	}
}
