package cassandra

import (
	"context"
	"fmt"
)

// Format reads the keyspace's stored format, and refuses one that is too new.
func (s *Store) Format(ctx context.Context) (stored int, _ error) {
	if err := s.selectRow(ctx, s.session.Query(`SELECT version FROM settings WHERE space = ?`, s.space), &stored); err != nil {
		return 0, fmt.Errorf("read the stored format: %w", err)
	}
	return stored, checkFormat(stored)
}

// RaiseFormat records that the keyspace is in this version's format, unless it has left the format from.
func (s *Store) RaiseFormat(ctx context.Context, from int) error {
	raise := s.session.Query(`UPDATE settings SET version = ? WHERE space = ? IF version = ?`, version, s.space, from)
	if _, err := s.swap(ctx, raise); err != nil {
		return fmt.Errorf("raise the stored format: %w", err)
	}
	return nil
}

func checkFormat(stored int) error {
	if stored < 1 || stored > version {
		return fmt.Errorf("the schema is version %d, and this imserver knows only versions 1 to %d: run a newer one", stored, version)
	}
	return nil
}
