package cassandra

import (
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

func TestANodeThatAcknowledgesBeforeItSyncsStopsTheStart(t *testing.T) {
	batch, periodic := node{address: "one", sync: "batch"}, node{address: "two", sync: "periodic"}
	hidden := node{address: "three", err: errors.New("no SELECT permission")}
	for name, c := range map[string]struct {
		nodes        []node
		allow        bool
		fails, warns string
	}{
		"all sync":          {nodes: []node{batch, {sync: "group"}}},
		"one does not":      {nodes: []node{batch, periodic}, fails: "periodic on two"},
		"beside one hidden": {nodes: []node{hidden, periodic}, fails: "--allow-unsynced-store"},
		"which is allowed":  {nodes: []node{batch, periodic}, allow: true, warns: "periodic on two"},
		"one is hidden":     {nodes: []node{batch, hidden}, warns: "could not be read on three"},
		"one is down":       {nodes: []node{batch}, warns: "were down (1)"},
	} {
		warning, err := ring{map[string]int{"here": 2, "there": 5}, c.nodes}.checkSync(Options{Datacenter: "here", AllowUnsynced: c.allow})
		if (err == nil) != (c.fails == "") || err != nil && !strings.Contains(err.Error(), c.fails) {
			t.Errorf("%s: got %v, want %q", name, err, c.fails)
		}
		if (warning == "") != (c.warns == "") || !strings.Contains(warning, c.warns) {
			t.Errorf("%s: warned %q, want %q", name, warning, c.warns)
		}
	}
}

func TestARealNodeTellsItsSyncAndItsRing(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	r, err := askRing(t.Context(), s.session, s.coordinators)
	testenv.Must(t, err)
	if len(r.nodes) == 0 || r.nodes[0].sync != "batch" || r.sizes["datacenter1"] != len(r.nodes) || s.SyncWarning() != "" {
		t.Fatalf("got %+v, and the warning %q", r, s.SyncWarning())
	}
}

func TestANewKeyspaceGetsThreeReplicasIfThereAreNodesForThem(t *testing.T) {
	sizes := map[string]int{"a": 1, "b": 2, "c": 3, "d": 9}
	for _, c := range []struct {
		o    Options
		want map[string]int
	}{
		{Options{}, map[string]int{"a": 1, "b": 2, "c": 3, "d": 3}},
		{Options{Datacenter: "d"}, map[string]int{"d": 3}},
		{Options{Datacenter: "d", Replication: 5}, map[string]int{"d": 5}},
		{Options{Datacenter: "d", Regions: []string{"b", "c", "d"}}, map[string]int{"b": 2, "c": 3, "d": 3}},
	} {
		if got := c.o.replicas(sizes); !maps.Equal(got, c.want) {
			t.Errorf("%+v gets %v, want %v", c.o, got, c.want)
		}
	}
}
