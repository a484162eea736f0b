package webhook

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/imserver/imserver/timeline"
)

const metricsTimeout = 2 * time.Second

// Metrics returns the figures of each endpoint. They are stored, so every node has the same.
func (s *Sender) Metrics() prometheus.Collector {
	byEndpoint := []string{"endpoint"}
	backlog := prometheus.NewDesc("imserver_webhook_backlog", "Events that are still to be sent to an endpoint.", byEndpoint, nil)
	dropped := prometheus.NewDesc("imserver_webhook_dropped_total", "Events that an endpoint did not take within a day.", byEndpoint, nil)
	failing := prometheus.NewDesc("imserver_webhook_failing", "1 while an endpoint has refused events that are still to be sent.", byEndpoint, nil)
	return collector(func(metrics chan<- prometheus.Metric) {
		ctx, cancel := context.WithTimeout(context.Background(), metricsTimeout)
		defer cancel()
		statuses, _ := s.statuses(ctx) // a store that is away must not take the other metrics with it
		for _, e := range statuses {
			metrics <- prometheus.MustNewConstMetric(backlog, prometheus.GaugeValue, float64(e.Backlog), e.Name)
			metrics <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, float64(e.Dropped), e.Name)
			isFailing := 0.0
			if e.isFailing() {
				isFailing = 1
			}
			metrics <- prometheus.MustNewConstMetric(failing, prometheus.GaugeValue, isFailing, e.Name)
		}
	})
}

// collector describes nothing, since the store cannot be read yet when it is registered.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) { c(metrics) }

// reportMainURL counts the main URL's events in the webhook lane, on the one node that sends them.
func (s *Sender) reportMainURL(lane timeline.Lane, status *timeline.LaneStatus) {
	queue := queueOf(mainName)
	if lane != timeline.Webhook || !s.db.Leads(queue.Owner().Slot().Shard(s.db.Shards())) {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), metricsTimeout/4) // a scrape asks several times
	defer cancel()
	own, err := timeline.Read(ctx, s.db, func(v *timeline.View) (own timeline.LaneStatus, _ error) {
		state := stateOf(v, mainName)
		if own.Backlog = state.Retrying; own.Backlog > 0 && state.FailingSince != 0 {
			own.OldestAgeMS = time.Since(state.FailingSince.Time()).Milliseconds()
		}
		if front, _ := queue.EventsAfter(v, state.Consumed, 1); len(front) > 0 && !front[0].Empty {
			own.Backlog += queue.Head(v).Seq - front[0].Seq // the lane has counted the queue's job, which stands for the front
			own.OldestAgeMS = max(own.OldestAgeMS, time.Since(front[0].Value.Created.Time()).Milliseconds())
		}
		return own, nil
	})
	if err != nil {
		own.Backlog = 1 // unknown, which must not read as idle
	}
	status.Backlog, status.OldestAgeMS = status.Backlog+own.Backlog, max(status.OldestAgeMS, own.OldestAgeMS)
}

func (s *Sender) countMainURLFailure(dropped bool) {
	retries, drops := s.db.LaneCounters(timeline.Webhook)
	if dropped {
		drops.Inc()
	} else {
		retries.Inc()
	}
}
