package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// A database can go back in time under running nodes, whose caches then hold what it has lost. An epoch is a period
// in which it has not. A Store works in one epoch only, and any of these signs ends that for every node:
//
//   - PostgreSQL is on another WAL timeline, as after each promotion and each recovery to a point in time.
//     Nothing tells whether those lost anything.
//   - It lacks a heartbeat or a commit that it had acknowledged, as after a snapshot or a dump was put back.
//
// Each new connection, claim and heartbeat looks for them, and each commit for the one before it. The next
// Open begins a new epoch: it fences every writer, and skips the IDs that lost commits may have used.

// ErrRewound is what every request fails with once the epoch is over. The caller closes the store, drops all
// that it has read from it, and opens it again.
var ErrRewound = problem.Unavailable.Errorf("the database was restored or has failed over; resend with the same client_id")

const (
	walTimeline = `left(pg_walfile_name(pg_current_wal_lsn()), 8)`
	// inEpoch is a condition on the settings, given the store's epoch and beats.
	inEpoch = `epoch = $1 AND beats >= $2 AND wal_timeline = ` + walTimeline
)

// Epoch is the same for all stores that are open on a schema, and is never used again once it is over.
func (s *Store) Epoch() int64 { return s.epoch.Load() }

// Rewound is closed when the epoch is over.
func (s *Store) Rewound() <-chan struct{} { return s.current.Done() }

// checkEpoch ends the epoch if the database shows a sign of having gone back.
func (s *Store) checkEpoch(ctx context.Context, conn *pgx.Conn) error {
	if s.Epoch() == 0 || s.current.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var goesOn bool
	err := conn.QueryRow(ctx, s.sql(`SELECT `+inEpoch+` FROM @.settings`), s.Epoch(), s.beats.Load()).Scan(&goesOn)
	if err != nil || goesOn {
		return err
	}
	return s.leaveEpoch(ctx, conn)
}

// leaveEpoch first tells the other nodes, which may have lost nothing of their own.
func (s *Store) leaveEpoch(ctx context.Context, conn *pgx.Conn) error {
	err := s.writeOn(ctx, conn, `UPDATE @.settings SET wal_timeline = '' WHERE epoch <= $1`, []any{s.Epoch()})
	if err == nil {
		s.endEpoch()
	}
	return err
}

// foundLoss ends the epoch, and returns the error of the request that found something missing.
func (s *Store) foundLoss(ctx context.Context) error {
	if err := s.use(ctx, s.writes, s.leaveEpoch); err != nil && !errors.Is(err, ErrRewound) {
		return err
	}
	return ErrRewound
}

// enterEpoch returns the present epoch, and begins one if the last is over.
func (s *Store) enterEpoch(ctx context.Context, tx pgx.Tx) (epoch int64, _ error) {
	var goesOn bool
	err := tx.QueryRow(ctx, s.sql(`SELECT epoch, wal_timeline = `+walTimeline+` FROM @.settings`)).Scan(&epoch, &goesOn)
	if err != nil || goesOn {
		return epoch, err
	}
	if _, err := tx.Exec(ctx, s.sql(`LOCK @.journal IN EXCLUSIVE MODE; UPDATE @.journal SET writer = gen_random_uuid()`)); err != nil {
		return 0, err
	}
	skip, err := timeline.SkipLostIDs(func(keys []timeline.Key) (values [][]byte, err error) {
		err = tx.QueryRow(ctx, s.sql(getRows), encodeKeys(keys)).Scan(&values)
		return values, err
	})
	if err != nil {
		return 0, err
	}
	if _, err := tx.Exec(ctx, s.sql(`INSERT INTO @.rows VALUES ($1, '', '', $2) ON CONFLICT (head, digest) DO UPDATE SET value = $2`),
		encodeKey(skip.Key), skip.Value); err != nil {
		return 0, err
	}
	epoch = max(epoch+1, time.Now().UnixMicro()) // a count alone could repeat an epoch that was lost too
	_, err = tx.Exec(ctx, s.sql(`UPDATE @.settings SET epoch = $1, wal_timeline = `+walTimeline), epoch)
	return epoch, err
}
