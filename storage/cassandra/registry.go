package cassandra

import (
	"context"
	"time"
)

// Cassandra's clock stamps and expires these records, so the clocks of the nodes do not matter.

// Announce implements cluster.Registry.
func (s *Store) Announce(ctx context.Context, id string, record []byte, life time.Duration) error {
	query := s.session.Query(`UPDATE nodes USING TTL ? SET record = ? WHERE space = ? AND id = ?`, int(life.Seconds()), record, s.space, id)
	err := retry(ctx, query.DefaultTimestamp(false).WithContext(ctx).Exec)
	s.away.Store(err != nil)
	return err
}

// Withdraw implements cluster.Registry.
func (s *Store) Withdraw(ctx context.Context, id string) error {
	query := s.session.Query(`DELETE FROM nodes WHERE space = ? AND id = ?`, s.space, id)
	return retry(ctx, query.DefaultTimestamp(false).WithContext(ctx).Exec)
}

// Announced implements cluster.Registry.
func (s *Store) Announced(ctx context.Context) (records [][]byte, err error) {
	err = retry(ctx, func() error {
		records = nil
		rows := s.session.Query(`SELECT record FROM nodes WHERE space = ?`, s.space).WithContext(ctx).Iter()
		for record := []byte(nil); rows.Scan(&record); record = nil {
			records = append(records, record)
		}
		return rows.Close()
	})
	return records, err
}
