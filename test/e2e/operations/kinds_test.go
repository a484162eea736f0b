package operations

import (
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

func TestEveryStoredEventIsOfADeclaredKindThatKnowsItsAuthor(t *testing.T) {
	t.Parallel()
	s := Start(t)
	addSample(t, s)
	engine := s.DB()
	s.Stop()
	written := map[string]bool{}
	withStore(t, s.Config, func(store timeline.Store) {
		for _, row := range rowsOf(t, store, func(key timeline.Key) bool { return key.IsEvent() && !key.Partition.Owner().IsShard() }) {
			line, e, isEvent := timeline.EventOf(row.Key, row.Value)
			kind, declared := engine.KindOf(line)
			if !isEvent {
				continue
			} else if !declared {
				t.Fatalf("the kind %q is not declared", line.Name)
			}
			_, err := timeline.Read(t.Context(), store, func(v *timeline.View) (any, error) {
				if author := kind.Author(v, line.Owner, e); author != "" {
					written[line.Name] = true
					if _, exists := account.Get(v, author); !exists {
						t.Errorf("event %d of %q is by %q, who is no user", e.Seq, line, author)
					}
				}
				return nil, nil
			})
			testenv.Must(t, err)
		}
	})
	for _, kind := range []string{"msg", "home", "moments", "likes", "comments", "followers"} {
		if !written[kind] {
			t.Errorf("no event of the kind %q has an author", kind)
		}
	}
}
