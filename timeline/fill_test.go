package timeline_test

import (
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
)

func TestAPageOfLargeItemsMakesFewMoreThanItHolds(t *testing.T) {
	local := storetest.InMemory(t, 1)
	for _, c := range []struct {
		store           timeline.Reader
		size, fit, most int
	}{
		{local, 100 << 10, 11, 17},
		{local, 10 << 10, 103, 105},
		{local, 10, 500, 500},
		{storetest.Remote{Store: local}, 10 << 10, 103, 105},
	} {
		made := 0
		items, err := timeline.Read(t.Context(), c.store, func(v *timeline.View) ([]int, error) {
			items, _ := timeline.Fill(v, make([]int, 500), func(n int) (int, int) { made++; return n, c.size })
			return items, nil
		})
		if err != nil || len(items) != c.fit || made > c.most {
			t.Errorf("of %d bytes each, %d were made for a page of %d: %v", c.size, made, len(items), err)
		}
	}
}
