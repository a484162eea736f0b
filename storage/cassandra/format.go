package cassandra

import (
	"context"
	"fmt"
)

// RaiseFormat switches a stored format on, for good. It may depose every shard's writer. Any number of
// nodes may call it at once, and one may finish what another began.
func (s *Store) RaiseFormat(ctx context.Context, format int) error {
	for {
		var stored int
		if err := s.selectRow(ctx, s.session.Query(`SELECT version FROM settings WHERE space = ?`, s.space), &stored); err != nil {
			return fmt.Errorf("read the stored format: %w", err)
		}
		if err := checkFormat(stored); err != nil {
			return err
		}
		if stored >= format {
			s.format.Store(int64(stored))
			return nil
		}
		if err := s.journals.Seal(ctx); err != nil {
			return fmt.Errorf("seal the journals: %w", err)
		}
		raise := s.session.Query(`UPDATE settings SET version = ? WHERE space = ? IF version = ?`, format, s.space, stored)
		if _, err := s.swap(ctx, raise); err != nil {
			return fmt.Errorf("raise the stored format: %w", err)
		}
	}
}

func checkFormat(stored int) error {
	if stored < 1 || stored > version {
		return fmt.Errorf("the schema is version %d, and this imserver knows only versions 1 to %d: run a newer one", stored, version)
	}
	return nil
}
