package reach

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// TestTeamsDoNotExistForEachOther walks the running server's table of operations, so one that is added is
// covered at once, or fails until requests_test.go knows how to call it. It shows three things:
//
//   - All that our side reads is the same before the other side exists and after it has filled its world.
//   - In every field that can name something, the answer about theirs is the answer about nobody's.
//   - Meanwhile the other side hears nothing, and all that it reads stays the same.
func TestTeamsDoNotExistForEachOther(t *testing.T) {
	t.Parallel()
	searched := func(c *Config) { c.Search = "embedded" }
	for _, c := range []struct {
		name, pool string
		bySocket   bool
		store      Option
	}{
		{name: "HTTP", store: searched},
		{name: "socket", bySocket: true, store: searched},
		{name: "sharded, from the pool", pool: ours, store: Sharded},
		{name: "sharded, into the pool", pool: theirs, bySocket: true, store: Sharded},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.name != "HTTP" {
				testenv.Slow(t)
			}
			t.Parallel()
			w := newWalk(t, c.pool, c.store)
			w.bySocket = c.bySocket
			for _, fault := range w.run(slices.Sorted(maps.Keys(w.table))) {
				t.Error(fault)
			}
		})
	}
}

// A walk is one run of the comparison.
type walk struct {
	*deployment
	phones   *phones
	bySocket bool
	// home and other are the two full scenes. A write gets a small scene of its own, since it may destroy it.
	home, other *scene
	faults      []string
	compared    int
}

func newWalk(t *testing.T, pool string, options ...Option) *walk {
	phones, withPhones := newPhones(t)
	d := newDeployment(t, Start(t, append(options, withPhones, func(c *Config) {
		c.Control.SelfErasure, c.Files = true, t.TempDir()
		c.Test.Calls.Absence, c.Test.Calls.Look = time.Hour, time.Hour
		c.Test.Timing.Ping = time.Hour // the watching sockets are read only at the end, and answer no ping till then
	})...))
	d.pool = pool
	teams := []string{theirs, ours}
	if pool != "" {
		teams = []string{"*"}
	}
	d.Admin().Do("PUT", "/v1/admin/users/"+shared, M{"name": "Max", "teams": teams})
	return &walk{deployment: d, phones: phones, home: d.newScene(ours), other: d.newScene(theirs)}
}

func (w *walk) fault(format string, args ...any) {
	w.faults = append(w.faults, fmt.Sprintf(format, args...))
}

// run returns the faults of some operations.
func (w *walk) run(ops []string) []string {
	if w.Config.Search == "" {
		ops = slices.DeleteFunc(ops, func(op string) bool { return op == "search" })
	}
	w.home.fill()
	w.expectUndisturbed(w.home, w.other, ops, w.other.fill)
	w.expectUndisturbed(w.other, w.home, ops, func() {
		for _, op := range ops {
			w.try(formOf(w.table[op]))
		}
	})
	w.t.Logf("%d operations, %d comparisons", len(ops), w.compared)
	return w.faults
}

// call has a scene's Ann call an operation, by the walk's transport if the operation has it.
func (w *walk) call(c *scene, op string, request M) Value {
	if row := w.table[op]; row.Route == "" || w.bySocket && row.Name != "" {
		return w.overSocket(c.get("ann"), op, request)
	}
	return w.overHTTP(c.get("ann"), op, request)
}

// try compares the answers for each field of an operation that names something.
func (w *walk) try(f *form) {
	op := w.table[f.op]
	if err := op.CheckDeclaration(); err != nil {
		w.fault("%v", err)
	}
	for _, path := range f.unknown {
		w.fault("%s: say in kindsByName what %s names", f.op, path)
	}
	s := &stage{walk: w, op: f.op, writes: op.Writes()}
	defer s.clear()
	if f.naming() == nil && !slices.ContainsFunc(f.drafts(field{}), s.succeeds) {
		w.fault("%s: no request succeeds within a team, so give it a line in extras: %s", f.op, s.refusal)
	}
	for _, target := range f.naming() {
		if target.kind == "team" && w.pool != "" { // the pool has no name
			continue
		}
		drafts := f.drafts(target)
		for _, d := range drafts {
			s.compare(d, func(path string) bool { return path == target.path })
			if others := slices.DeleteFunc(f.naming(), func(one field) bool { return d[one.path] == nil }); len(others) > 1 && target.path == others[len(others)-1].path {
				s.compare(d, func(string) bool { return true })
			}
		}
		if !slices.ContainsFunc(drafts, s.succeeds) {
			w.fault("%s: no request with %s succeeds within a team, so give it a line in extras: %s", f.op, target.path, s.refusal)
		}
	}
}

// A stage runs the requests of one operation, each in a scene that no earlier one has changed.
type stage struct {
	*walk
	op      string
	writes  bool
	unspent *scene
	refusal string
}

func (s *stage) scene() *scene {
	if !s.writes {
		return s.home
	}
	if s.unspent == nil {
		s.unspent = s.newScene(ours)
	}
	return s.unspent
}

func (s *stage) clear() {
	if s.unspent != nil {
		s.hangUp(s.unspent.get("ann"))
	}
	s.unspent = nil
}

func (s *stage) succeeds(d draft) bool {
	answer := s.call(s.scene(), s.op, d.in(s.scene()))
	if answer.Code() != "" {
		s.refusal = fmt.Sprintf("%v gave %s", d, answer)
		return false
	}
	s.clear()
	return true
}

// compare makes a request twice: with the other side's things in the foreign fields, and with nobody's.
func (s *stage) compare(d draft, foreign func(path string) bool) {
	// A direct chat is named by its two users, so it is also tried with the caller as one of them.
	for _, withCaller := range []bool{false, true} {
		if withCaller && (d["conv"] != thing("direct") || !foreign("conv")) {
			break
		}
		_, absent := s.ask(d, foreign, s.other.absent, withCaller)
		request, present := s.ask(d, foreign, s.other.get, withCaller)
		if s.compared++; present != absent {
			s.fault("%s %v tells the other side from nobody:\n theirs: %s\n nobody: %s", s.op, request, present, absent)
		}
	}
}

// ask returns a request and its answer, in which each thing that the request named has given way to its name.
func (s *stage) ask(d draft, foreign func(path string) bool, find func(thing string) string, withCaller bool) (M, string) {
	c := s.scene()
	var names []string
	request := d.request(func(path, name string) string {
		if !foreign(path) {
			return c.get(name)
		}
		value := find(name)
		if withCaller && path == "conv" {
			value = "conv:" + find("ben") + ":" + c.get("ann")
			names = append(names, find("ben"), "<peer>")
		}
		names = append(names, value, "<"+name+">")
		return value
	})
	answer := s.call(c, s.op, request)
	if answer.Code() == "" && s.writes {
		s.expectNothingLearnt(c, request)
		s.clear()
	}
	return request, generalise(strings.NewReplacer(names...).Replace(answer.String()))
}

// expectNothingLearnt reads what a write has left, as when a block is made only to be listed with a name.
func (s *stage) expectNothingLearnt(c *scene, request M) {
	if !strings.Contains(fmt.Sprint(request), theirs) {
		return
	}
	for op, row := range s.table {
		if row.Route == "" || row.Writes() {
			continue
		}
		d := formOf(row).drafts(field{})[0]
		if isMissing := func(value any) bool { name, _ := value.(thing); return name != "" && c.things[string(name)] == "" }; slices.ContainsFunc(slices.Collect(maps.Values(d)), isMissing) {
			continue
		}
		if answer := s.call(c, op, d.in(c)).String(); strings.Contains(answer, secret(theirs)) {
			s.fault("after %s %v, %s shows the other side: %s", s.op, request, op, answer)
		}
	}
}

var (
	// volatile matches what differs between two readings of the same thing.
	volatile = regexp.MustCompile(`"(next_cursor|head|score|last_seen)":("[^"]*"|[^,}]*)`)
	// particular matches what differs between two scenes that were made alike: IDs, times and uploads.
	particular = regexp.MustCompile(`\d{15,}|` + ours + `\d+|:k[0-9a-f]{32}|\d{4}-\d\d-\d\dT[\d:.]+Z|/v1/files/[\w-]+`)
)

func generalise(answer string) string {
	return particular.ReplaceAllString(volatile.ReplaceAllString(answer, `"$1":0`), "…")
}
