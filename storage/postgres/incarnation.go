package postgres

import (
	"context"
	"fmt"

	"github.com/imserver/imserver/timeline"
)

// Incarnation implements timeline.Restartable. It changes whenever the database can have lost a commit: with each
// start of its server, and so each failover or recovery, and when the rows are put back from a dump.
func (s *Store) Incarnation(ctx context.Context) (incarnation uint64, err error) {
	err = s.use(ctx, s.writes, s.queryRow(`SELECT @.incarnation()`, nil, &incarnation))
	return incarnation, err
}

// enterIncarnation returns the present one. Before its first claim, and so before its first commit, it skips
// the IDs that lost commits may have used.
func (s *Store) enterIncarnation(ctx context.Context) (uint64, error) {
	var current, entered uint64
	err := s.use(ctx, s.writes, s.queryRow(`SELECT @.incarnation(), incarnation FROM @.settings`, nil, &current, &entered))
	if err != nil || current == entered {
		return current, err
	}
	skip, err := timeline.SkipLostIDs(ctx, s)
	if err == nil {
		err = s.write(ctx, `WITH first AS (UPDATE @.settings SET incarnation = $1 WHERE incarnation <> $1 AND @.incarnation() = $1 RETURNING true)
			INSERT INTO @.rows SELECT $2, '', '', $3 FROM first WHERE $3::bytea IS NOT NULL ON CONFLICT (head, digest) DO UPDATE SET value = $3`,
			[]any{current, encodeKey(skip.Key), skip.Value})
	}
	if err != nil {
		return 0, fmt.Errorf("skip the IDs that may have been lost: %w", err)
	}
	return current, nil
}
