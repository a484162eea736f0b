package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// A database can go back in time under running nodes, whose caches then hold what it has lost. An epoch is a period
// in which it has not, and either of these signs ends one:
//
//   - PostgreSQL is on another WAL timeline, as after each promotion and each recovery to a point in time.
//     Nothing tells whether those lost anything.
//   - It lacks a heartbeat or a commit that it had acknowledged, as after a snapshot or a dump was put back.
//
// Each new connection, claim, heartbeat and commit looks for them. Whoever first sees one begins the next epoch, which
// fences every writer and skips the IDs that lost commits may have used. The epoch is the store's incarnation, so
// each node then drops what it has cached.

var errRewound = problem.Unavailable.Errorf("the database was restored or has failed over; resend with the same client_id")

const (
	walTimeline = `left(pg_walfile_name(pg_current_wal_lsn()), 8)`
	// inEpoch is a condition on the settings, given the store's epoch and beats.
	inEpoch = `epoch = $1 AND beats >= $2 AND wal_timeline = ` + walTimeline
)

// Incarnation implements timeline.Restartable.
func (s *Store) Incarnation(ctx context.Context) (uint64, error) {
	err := s.use(ctx, s.writes, s.checkEpoch)
	return uint64(s.epoch.Load()), err
}

// checkEpoch moves on to the next epoch if the database shows a sign of having gone back.
func (s *Store) checkEpoch(ctx context.Context, conn *pgx.Conn) error {
	epoch := s.epoch.Load()
	if epoch == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var goesOn bool
	err := conn.QueryRow(ctx, s.sql(`SELECT `+inEpoch+` FROM @.settings`), epoch, s.beats.Load()).Scan(&goesOn)
	if err != nil || goesOn {
		return err
	}
	return s.leaveEpoch(ctx, conn, epoch)
}

func (s *Store) leaveEpoch(ctx context.Context, conn *pgx.Conn, over int64) error {
	var next int64
	err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
		next, err = s.enterEpoch(ctx, tx, over)
		return err
	})
	if err == nil {
		s.epoch.CompareAndSwap(over, next)
	}
	return err
}

// foundLoss ends an epoch, and returns the error of the request that found something missing in it.
func (s *Store) foundLoss(ctx context.Context, epoch int64) error {
	if err := s.use(ctx, s.writes, func(ctx context.Context, conn *pgx.Conn) error { return s.leaveEpoch(ctx, conn, epoch) }); err != nil {
		return err
	}
	return errRewound
}

// enterEpoch returns the present epoch. It begins one unless that is later than over, and on this WAL timeline.
func (s *Store) enterEpoch(ctx context.Context, tx pgx.Tx, over int64) (epoch int64, _ error) {
	// The timeout frees the locks of a node that freezes.
	if _, err := tx.Exec(ctx, `SET LOCAL synchronous_commit = on; SET LOCAL idle_in_transaction_session_timeout = '10s'`); err != nil {
		return 0, err
	}
	var onTimeline bool
	err := tx.QueryRow(ctx, s.sql(`SELECT epoch, wal_timeline = `+walTimeline+` FROM @.settings FOR UPDATE`)).Scan(&epoch, &onTimeline)
	if err != nil || onTimeline && epoch > over {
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
	epoch = max(epoch+1, over+1, time.Now().UnixMicro()) // a count alone could repeat an epoch that was lost too
	// The beats go on from the epoch's own number, which is above any count from before.
	_, err = tx.Exec(ctx, s.sql(`UPDATE @.settings SET epoch = $1, beats = $1, wal_timeline = `+walTimeline), epoch)
	return epoch, err
}
