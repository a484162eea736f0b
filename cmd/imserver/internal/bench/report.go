package bench

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"
)

// A Report is the outcome of a run.
type Report struct {
	Users      string         `json:"user_prefix"`
	Phases     []Phase        `json:"phases"`
	Reconnects int64          `json:"reconnects"` // sockets that were lost and replaced
	Faults     map[string]int `json:"faults"`
	FirstFault string         `json:"first_fault,omitempty"`

	// Only the benchmarks of every operation have these.
	Rows    []Row             `json:"operations,omitempty"` // the worst first
	Columns []string          `json:"-"`                    // the names of each row's figures, in order
	Skipped map[string]string `json:"skipped,omitempty"`    // why each of these rows was not run
}

// A Row has the figures of one operation on one state.
type Row struct {
	Name    string             `json:"name"`
	With    string             `json:"with,omitempty"` // the operations that prepare and undo each request
	Figures map[string]float64 `json:"figures"`
}

// addRow takes the figures in the order of the report's columns.
func (r *runner) addRow(of row, figures ...float64) {
	added := Row{Name: of.name(), With: strings.TrimSpace(of.before + " " + of.after), Figures: map[string]float64{}}
	for i, column := range r.report.Columns {
		added.Figures[column] = round(figures[i])
	}
	r.report.Rows = append(r.report.Rows, added)
}

func (r Report) rowLines() []string {
	lines := []string{"", "operation (state)\t" + strings.Join(r.Columns, "\t") + "\twith"}
	for _, row := range r.Rows {
		line := row.Name
		for _, column := range r.Columns {
			line += fmt.Sprintf("\t%.10g", row.Figures[column])
		}
		lines = append(lines, line+"\t"+row.With)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Skipped)) {
		lines = append(lines, fmt.Sprintf("skipped %s: %s", name, r.Skipped[name]))
	}
	return lines
}

// A Phase is one measured step. The server's figures are those of the node that was addressed.
type Phase struct {
	Name      string   `json:"name"`
	Unit      string   `json:"unit"`
	Count     int64    `json:"count"`
	Seconds   float64  `json:"seconds"`
	PerSecond float64  `json:"per_second"`
	Latency   *Latency `json:"latency_ms,omitzero"`

	ServerCPU    float64            `json:"server_cpu_us,omitzero"`   // for each unit
	ServerMemory []float64          `json:"server_rss_mib,omitempty"` // every ten seconds, and at the end
	Extra        map[string]float64 `json:"extra,omitempty"`
}

// WriteText writes the report as a table.
func (r Report) WriteText(w io.Writer) error {
	lines := []string{"phase\tcount\ta second\tp50 ms\tp99 ms\tmax ms\tserver µs each\t"}
	for _, p := range r.Phases {
		latency := "\t\t"
		if l := p.Latency; l != nil {
			latency = fmt.Sprintf("%.1f\t%.1f\t%.1f", l.P50, l.P99, l.Max)
		}
		lines = append(lines, fmt.Sprintf("%s\t%d %s\t%.0f\t%s\t%.1f\t%s", p.Name, p.Count, p.Unit, p.PerSecond, latency, p.ServerCPU, pairs(p.Extra)))
	}
	if len(r.Columns) > 0 {
		lines = append(lines, r.rowLines()...)
	}
	faults := "none"
	if len(r.Faults) > 0 {
		faults = pairs(r.Faults)
	}
	lines = append(lines, "", fmt.Sprintf("reconnections: %d; faults: %s", r.Reconnects, faults))
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func pairs[N int | float64](m map[string]N) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, fmt.Sprintf("%s=%.10g", name, float64(m[name])))
	}
	return strings.Join(parts, " ")
}

func round(f float64) float64 { return math.Round(f*100) / 100 }

// A histogram counts durations in buckets 1% apart, from a microsecond to hours, in fixed memory.
type histogram struct{ buckets [2400]atomic.Int64 }

const bucketRatio = 1.01

func (h *histogram) add(d time.Duration) {
	i := math.Ceil(math.Log(max(float64(d)/float64(time.Microsecond), 1)) / math.Log(bucketRatio))
	h.buckets[min(int(i), len(h.buckets)-1)].Add(1)
}

// Latency holds percentiles in milliseconds, rounded up by at most 1%.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

// latency returns nil if nothing was counted.
func (h *histogram) latency() *Latency {
	var total int64
	for i := range h.buckets {
		total += h.buckets[i].Load()
	}
	if total == 0 {
		return nil
	}
	at := func(perMille int64) float64 {
		i, left := -1, (total*perMille+999)/1000
		for left > 0 {
			i++
			left -= h.buckets[i].Load()
		}
		return math.Ceil(math.Pow(bucketRatio, float64(i))) / 1000
	}
	return &Latency{P50: at(500), P90: at(900), P99: at(990), P999: at(999), Max: at(1000)}
}
