package timeline

// LeaveTimers stores bulk jobs named test, by their times, as a clock that read through would leave them.
func (db *DB) LeaveTimers(tx *Tx, through int64, jobs map[int64]StoredJob) {
	counts := ledger{Through: through}
	for at, job := range jobs {
		job.Name = "test"
		PutJSON(tx, timerBucket(0, Bulk, at).Key(timerRow(at)+tx.NewID(0).Row()), job)
		if job.Failures > 0 {
			counts.Retrying++
		} else {
			counts.Scheduled++
		}
	}
	db.jobLane(tx, Bulk).record(counts)
}

func (db *DB) Timers(tx *Tx) uint64 { return db.jobLane(tx, Bulk).ledger().timers() }
