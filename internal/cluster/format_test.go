package cluster

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func TestALaterNodeIsNamedAndItsCommandsAreRefusedClearly(t *testing.T) {
	store := openStore(t)
	earlier, later := join(t, store), newNode(t, store, "secret", false)
	later.Version = "v9"
	novel := timeline.Define(later.DB, "novel",
		func(in *request) timeline.Plan { return timeline.Plan{Slot: timeline.Slot(in.Shard)} },
		func(*timeline.Tx, *request) (bool, error) { return true, nil })
	testenv.Must(t, later.Join(t.Context()))
	awaitShare(t, earlier, later)
	_, err := novel.Do(t.Context(), &request{Shard: earlier.leads()[0]})
	if !problem.Unavailable.Is(err) || !strings.Contains(problem.From(err).Message, "does not know the command novel") {
		t.Errorf("got %v", err)
	}
	if r := earlier.Reports(t.Context())[1]; r.Version != "v9" {
		t.Errorf("got %+v", r)
	}
}

func TestANodeWithoutTheAnnouncedFormatCannotJoin(t *testing.T) {
	store := openStore(t)
	testenv.Must(t, store.Announce(t.Context(), "format-99", []byte("99"), 0))
	if err := newNode(t, store, "secret", true).Join(t.Context()); err == nil || !strings.Contains(err.Error(), "run a newer one") {
		t.Errorf("got %v", err)
	}
}
