package timeline

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type commitMetrics struct{ commands, seconds prometheus.Histogram }

func newCommitMetrics(r prometheus.Registerer) commitMetrics {
	return commitMetrics{
		commands: promauto.With(r).NewHistogram(prometheus.HistogramOpts{
			Name: "imserver_commit_commands", Help: "Commands that shared a commit.", Buckets: prometheus.ExponentialBuckets(1, 4, 7),
		}),
		seconds: promauto.With(r).NewHistogram(prometheus.HistogramOpts{
			Name: "imserver_commit_seconds", Help: "Time to run a commit's commands and make it durable.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
	}
}

func (m commitMetrics) observe(commands int, took time.Duration) {
	m.commands.Observe(float64(commands))
	m.seconds.Observe(took.Seconds())
}
