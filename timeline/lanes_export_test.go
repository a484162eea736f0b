package timeline

import (
	"time"

	"go.uber.org/zap"
)

const WebhookMaxAge, MaxPromoted = webhookMaxAge, maxPromoted

var DeliveryQueue, Workers = deliveryQueue, workersOf

type StoredJob = storedJob

func (d *DB) SetFirstRetry(wait time.Duration) { d.firstRetry = wait }
func (d *DB) SetMaxBacklog(duties uint64)      { d.maxBacklog = duties }
func (d *DB) SetMaxSourceBacklog(sends uint64) { d.maxSourceBacklog = sends }

func (d *DB) File(tx *Tx, lane Lane, job StoredJob, at int64) {
	d.jobLane(tx, lane).file(job, at)
}

func (d *DB) SetLog(log *zap.Logger) { d.log = log }
