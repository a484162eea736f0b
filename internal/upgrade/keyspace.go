// Package upgrade brings what an earlier release stored to this version's format.
package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/cluster"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

const pollEvery = 250 * time.Millisecond

// Keyspace waits until no node of an earlier format serves from a shared store, fences any that is only frozen,
// and raises the format. Any number of nodes may call it at once, and one may finish what another began.
func Keyspace(ctx context.Context, store cluster.Store, log *zap.Logger) error {
	from, err := store.Format(ctx)
	if err != nil || from == timeline.Format {
		return err
	}
	if err := awaitOlderNodes(ctx, store, log); err != nil {
		return fmt.Errorf("wait for the nodes of format %d to stop: %w", from, err)
	}
	if err := cluster.AnnounceFormat(ctx, store); err != nil {
		return fmt.Errorf("announce the stored format: %w", err)
	}
	if err := store.Journals().Seal(ctx); err != nil {
		return fmt.Errorf("seal the journals: %w", err)
	}
	// An older node may have raised the format too meanwhile, from 1 to 2.
	for stored := from; stored != timeline.Format; {
		if err := store.RaiseFormat(ctx, stored); err != nil {
			return err
		}
		if stored, err = store.Format(ctx); err != nil {
			return err
		}
	}
	log.Info("the stored format is upgraded, and earlier versions can no longer run on this keyspace",
		zap.Int("from", from), zap.Int("format", timeline.Format))
	return nil
}

// RequireDone refuses a keyspace of an earlier format, for a tool that writes but must leave a way back.
func RequireDone(ctx context.Context, store cluster.Store) error {
	format, err := store.Format(ctx)
	if err == nil && format != timeline.Format {
		return fmt.Errorf("the keyspace is in format %d: use the version that wrote it, or upgrade it for good with serve or check --repair", format)
	}
	return err
}

func awaitOlderNodes(ctx context.Context, registry cluster.Registry, log *zap.Logger) error {
	var reported []string
	for {
		older, err := cluster.OlderNodes(ctx, registry)
		if err != nil || len(older) == 0 {
			return err
		}
		if !slices.Equal(older, reported) {
			reported = older
			log.Warn("waiting for the nodes of an earlier stored format: stop them all, and this one will take over", zap.Strings("nodes", older))
		}
		if !clock.Sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
}
