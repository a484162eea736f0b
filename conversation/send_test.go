package conversation

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// notedReads keeps the keys of each read that touches one of some owners.
type notedReads struct {
	timeline.Store
	owners []timeline.Owner
	mu     sync.Mutex
	reads  [][]timeline.Key
}

func (n *notedReads) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if slices.ContainsFunc(keys, func(key timeline.Key) bool { return slices.Contains(n.owners, key.Partition.Owner()) }) {
		n.reads = append(n.reads, slices.Clone(keys))
	}
	return n.Store.Get(ctx, keys...)
}

func TestASendToAChatThatIsInNoCacheReadsTheStoreTwice(t *testing.T) {
	store, chat := storetest.InMemory(t, 1), conv.Between("ann", "bob")
	send := func(s *Service) {
		testenv.Must(t, finish(t.Context())(s.beginSend(t.Context(), ann, &sendRequest{To: "bob", Text: "hello"})))
	}
	earlier := newServiceOn(t, store, time.Hour)
	storetest.Start(t, earlier.options.DB)(func(tx *timeline.Tx) {
		account.Create(tx, "ann")
		account.Create(tx, "bob")
	})
	send(earlier)

	noted := &notedReads{Store: store, owners: []timeline.Owner{chat.Owner, account.Owner("ann"), account.Owner("bob")}}
	restarted := newServiceOn(t, noted, time.Hour)
	storetest.Start(t, restarted.options.DB)
	send(restarted)
	noted.mu.Lock()
	defer noted.mu.Unlock()
	if len(noted.reads) != 2 || len(noted.reads[0]) != 3 {
		t.Errorf("want 3 rows read for the permit, and the writer's all at once, but got %q", noted.reads)
	}
}
