package timeline

import (
	"time"

	"go.uber.org/zap"
)

const WebhookMaxAge, MaxPromoted = webhookMaxAge, maxPromoted

var DeliveryQueue, Workers = deliveryQueue, workersOf

type StoredJob = storedJob

func (db *DB) SetFirstRetry(wait time.Duration) { db.firstRetry = wait }
func (db *DB) SetMaxBacklog(duties uint64)      { db.maxBacklog = duties }
func (db *DB) SetMaxSourceBacklog(sends uint64) { db.maxSourceBacklog = sends }

func (db *DB) File(tx *Tx, lane Lane, job StoredJob, at int64) {
	db.jobLane(tx, lane).file(job, at)
}

func (db *DB) SetLog(log *zap.Logger) { db.log = log }
