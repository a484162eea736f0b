package feed

import (
	"fmt"
	"testing"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
)

// BenchmarkMerge is all that readers could save by sharing a merged page of their hot authors.
func BenchmarkMerge(b *testing.B) {
	for _, authors := range []int{10, 100} {
		b.Run(fmt.Sprint(authors), func(b *testing.B) {
			pulls := make([]pull, authors)
			for i := range pulls {
				box := &post.Outbox{Count: headDepth}
				for age := range headDepth {
					box.Recent = append(box.Recent, timeline.ID((headDepth-age)*authors+i*37%authors))
				}
				pulls[i] = pull{box, top}
			}
			for b.Loop() {
				found := timeline.Merger{Limit: headDepth, IDs: make([]timeline.ID, 0, headDepth)}
				if err := merge(b.Context(), &found, nil, append([]pull(nil), pulls...)); err != nil || len(found.IDs) != headDepth {
					b.Fatalf("found %d posts: %v", len(found.IDs), err)
				}
			}
		})
	}
}
