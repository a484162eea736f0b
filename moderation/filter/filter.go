// Package filter refuses, masks or reports what users write, by the admin's lists of words and patterns.
//
// The filters and a version are rows of one partition. Each node keeps them compiled, and reads the version
// twice a second, so a write reads nothing and nothing depends on Redis.
package filter

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	maxFilters   = 32
	maxWordBytes = 128
	pollEvery    = 500 * time.Millisecond
	rowPrefix    = "filter/"

	refuse, mask = "refuse", "mask"
)

var owner = timeline.NewOwner("filters")

func versionKey() timeline.Key { return owner.Home().Key("version") }

func filterKey(name string) timeline.Key { return owner.Home().Key(rowPrefix + name) }

func filterRows() timeline.Range { return owner.Home().Prefix(rowPrefix, maxFilters) }

type nameRequest struct {
	Name string `json:"name" is:"required" pattern:"^[\\w-][\\w.-]{0,63}$"`
}

type filter struct {
	nameRequest
	Words    []string `json:"words" is:"max=20000" doc:"Whole words and phrases of up to 128 bytes, whatever their case and accents."`
	Patterns []string `json:"patterns" is:"name,max=100" doc:"RE2 expressions, which see the text as it was written."`
	Action   string   `json:"action" is:"required,enum=refuse|mask|report"`
}

func (filter) Schema() api.Schema {
	return api.Schema{Name: "Filter", AnyOf: []string{"words", "patterns"}}
}

// Options are what a Service is made from.
type Options struct {
	DB *timeline.DB
	// Shared says that other nodes use the same store.
	Shared bool
	// Report files a filter's report of a write that has succeeded, once however often it is called.
	Report func(ctx context.Context, filter string, w control.Writing, answer jsontext.Value) error
}

// Service keeps the filters, and applies them.
type Service struct {
	options Options
	put     *timeline.Command[filter, api.Empty]
	current atomic.Pointer[matcher] // nil until the first load

	loading sync.Mutex
	version string // that of current, under loading
}

// New defines the command, before the DB starts.
func New(o Options) *Service {
	plan := func(*filter) timeline.Plan { return timeline.Plan{Slot: owner.Slot()} }
	return &Service{options: o, put: timeline.Define(o.DB, "filter.put", timeline.Freeing(plan), runPut)}
}

// Operations returns the rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("filters",
		api.Admin("PUT /v1/admin/filters/{name}", s.putFilter).ID("admin.filter.put").
			Doc("Make or replace a filter on the texts that users write. It holds on every node within 2 s."),
		api.Admin("GET /v1/admin/filters", s.list).ID("admin.filter.list").Doc("List the filters, by name."),
		api.Admin("DELETE /v1/admin/filters/{name}", s.deleteFilter).ID("admin.filter.delete").Doc("Delete a filter."),
	)
}

func (s *Service) putFilter(ctx context.Context, f *filter) (filter, error) {
	if err := new(matcher).add(f); err != nil {
		return filter{}, err
	}
	return *f, s.change(ctx, f)
}

func (s *Service) deleteFilter(ctx context.Context, r *nameRequest) (api.Empty, error) {
	return api.Empty{}, s.change(ctx, &filter{nameRequest: *r})
}

// change returns once it holds on this node.
func (s *Service) change(ctx context.Context, f *filter) error {
	_, err := s.put.Do(ctx, f)
	if loadErr := s.load(context.WithoutCancel(ctx)); err == nil { // a command that timed out may have committed
		return loadErr
	}
	return err
}

// runPut deletes a filter that has no action.
func runPut(tx *timeline.Tx, f *filter) (api.Empty, error) {
	switch exists := tx.Get(filterKey(f.Name)) != nil; {
	case f.Action == "" && !exists:
		return api.Empty{}, problem.NotFound.Errorf("there is no filter %s", api.Quote(f.Name))
	case f.Action == "":
		tx.Delete(filterKey(f.Name))
	case !exists && len(tx.Scan(filterRows())) == maxFilters:
		return api.Empty{}, problem.Invalid.Errorf("there may be at most %d filters", maxFilters)
	default:
		timeline.PutJSON(tx, filterKey(f.Name), f)
	}
	tx.Put(versionKey(), []byte(tx.NewID(owner.Slot()).Row()))
	return api.Empty{}, nil
}

func (s *Service) list(ctx context.Context, p *api.Page) (api.List[filter], error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[filter], error) {
		after := func(last string) []timeline.Row { return v.Scan(filterRows().After(last)) }
		return api.Sorted(v, api.CursorsOf[string]("filters"), *p, after, func(row timeline.Row) string { return row.Row },
			func(row timeline.Row) (filter, int) { return timeline.DecodeJSON[filter](v, row.Value), len(row.Value) })
	})
}

// Start loads the filters, and follows the changes that other nodes make.
func (s *Service) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() {
		// A failure leaves the filters as they were. The store is away then, so no write gets in either.
		for err := s.load(ctx); (err != nil || s.options.Shared) && clock.Sleep(ctx, pollEvery); {
			err = s.load(ctx)
		}
	})
	return func() { cancel(); following.Wait() }
}

// load compiles the filters if they have changed. It reads the version first, so the rows are never older.
func (s *Service) load(ctx context.Context) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	version, err := s.options.DB.Get(ctx, versionKey())
	if err != nil || s.current.Load() != nil && string(version[0]) == s.version {
		return err
	}
	rows, err := s.options.DB.Scan(ctx, filterRows())
	if err != nil {
		return err
	}
	m := new(matcher)
	for _, row := range rows {
		if err := m.addStored(row.Value); err != nil {
			s.options.DB.Log().Error("a filter is damaged; put it again", zap.String("row", row.Row), zap.Error(err))
		}
	}
	s.version = string(version[0])
	s.current.Store(m)
	return nil
}

func (m *matcher) addStored(value []byte) error {
	f := new(filter)
	if err := json.Unmarshal(value, f); err != nil {
		return err
	}
	return m.add(f)
}

// Rules returns what imserver check knows of filters.
func (s *Service) Rules() check.Rules {
	return check.Rules{Reconcile: func(_ timeline.Source, key timeline.Key, value []byte) []check.Finding {
		name, isFilter := strings.CutPrefix(key.Row, rowPrefix)
		if !isFilter || key.Partition != owner.Home() || new(matcher).addStored(value) == nil {
			return nil
		}
		return check.Lost(owner, func(tx *timeline.Tx) { tx.Delete(key) }, "the filter %s is damaged", api.Quote(name))
	}}
}
