package timeline

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// LaneStatus is how far behind a lane is. Jobs scheduled for later are not a backlog; retries are.
type LaneStatus struct {
	Backlog     uint64 `json:"backlog"`
	OldestAgeMS int64  `json:"oldest_age_ms"`
	Parked      uint64 `json:"parked"`
}

func (s *LaneStatus) sawWaitingSince(since time.Time) {
	if !since.IsZero() {
		s.OldestAgeMS = max(s.OldestAgeMS, time.Since(since).Milliseconds())
	}
}

// LaneStatus reports on a lane, over the shards that this node leads.
func (db *DB) LaneStatus(lane Lane) (status LaneStatus) {
	for shard := range db.shards {
		lanes := db.shards[shard].Load()
		if lanes == nil {
			continue
		}
		if o := lanes.deliverers[lane]; o != nil {
			o.report(&status)
		}
		for queue, r := range lanes.runners {
			if queue.lane == lane {
				r.report(&status)
			}
		}
	}
	for _, report := range db.laneReports {
		report(lane, &status)
	}
	return status
}

// ExtendLaneStatus lets a feature add what waits in a queue of its own. It is called before the DB starts.
func (db *DB) ExtendLaneStatus(report func(Lane, *LaneStatus)) {
	db.laneReports = append(db.laneReports, report)
}

// LaneCounters returns a lane's metrics, for a feature that retries and drops its own events.
func (db *DB) LaneCounters(lane Lane) (retries, drops prometheus.Counter) {
	return db.laneMetrics.retries.WithLabelValues(lane.String()), db.laneMetrics.drops.WithLabelValues(lane.String())
}

type laneMetrics struct{ retries, parkings, drops *prometheus.CounterVec }

func newLaneMetrics(db *DB, registry prometheus.Registerer) laneMetrics {
	factory := promauto.With(registry)
	counter := func(name, help string) *prometheus.CounterVec {
		vec := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"lane"})
		for _, lane := range Lanes() {
			vec.WithLabelValues(lane.String())
		}
		return vec
	}
	gauge := func(name, help string, value func(LaneStatus) float64) {
		for _, lane := range Lanes() {
			factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"lane": lane.String()}},
				func() float64 { return value(db.LaneStatus(lane)) })
		}
	}
	gauge("imserver_lane_backlog", "Duties waiting in this node's shards.", func(s LaneStatus) float64 { return float64(s.Backlog) })
	gauge("imserver_lane_oldest_seconds", "Age of the oldest undelivered event.", func(s LaneStatus) float64 { return float64(s.OldestAgeMS) / 1000 })
	gauge("imserver_lane_parked", "Events that wait for an operator.", func(s LaneStatus) float64 { return float64(s.Parked) })
	return laneMetrics{
		retries:  counter("imserver_lane_retries_total", "Attempts that failed and will be made again."),
		parkings: counter("imserver_lane_parkings_total", "Events that were parked."),
		drops:    counter("imserver_lane_dropped_total", "Events dropped for being past their day."),
	}
}
