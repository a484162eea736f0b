package cassandra

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// One request reads at most this many partitions, and this many rows of each. ScyllaDB takes no longer a list.
	maxReadPartitions = 32
	maxReadRows       = 100
	// pageSize bounds one answer to a long scan.
	pageSize = 1000
	// walkPatience is how long a walk goes on asking for one page, since starting again could take hours.
	walkPatience = time.Minute
)

var errAway = problem.Unavailable.Errorf("the store is out of reach; resend with the same client_id")

// lookup is the same rows of several partitions, which one statement can ask for.
type lookup struct {
	partitions [][]byte
	rows       []string
}

// Get implements timeline.Reader.
func (s *Store) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if s.away.Load() {
		return nil, errAway
	}
	place := make(map[timeline.Key]int, len(keys))
	rowsOf := map[timeline.Partition][]string{}
	for i, key := range keys {
		if _, repeated := place[key]; !repeated {
			place[key], rowsOf[key.Partition] = i, append(rowsOf[key.Partition], key.Row)
		}
	}
	values := make([][]byte, len(keys))
	var all errgroup.Group
	all.SetLimit(parallel)
	for _, l := range s.group(rowsOf) {
		all.Go(func() error {
			return s.fetch(ctx, l, func(key timeline.Key, value []byte) { values[place[key]] = value })
		})
	}
	if err := all.Wait(); err != nil {
		return nil, fmt.Errorf("read Cassandra: %w", err)
	}
	for i, key := range keys {
		if first := place[key]; first != i {
			values[i] = slices.Clone(values[first])
		}
	}
	return values, nil
}

func (s *Store) group(rowsOf map[timeline.Partition][]string) (lookups []*lookup) {
	open := map[string]*lookup{}
	var shape codec.Writer
	for partition, wanted := range rowsOf {
		slices.Sort(wanted)
		for rows := range slices.Chunk(wanted, maxReadRows) {
			shape = shape[:0]
			for _, row := range rows {
				shape = shape.Text(row)
			}
			l := open[string(shape)]
			if l == nil || len(l.partitions) == maxReadPartitions {
				l = &lookup{rows: rows}
				open[string(shape)], lookups = l, append(lookups, l)
			}
			l.partitions = append(l.partitions, s.partitionKey(partition))
		}
	}
	return lookups
}

func (s *Store) fetch(ctx context.Context, l *lookup, found func(timeline.Key, []byte)) error {
	query := s.session.Query(`SELECT p, k, v FROM rows WHERE p IN ? AND k IN ?`, l.partitions, l.rows).RoutingKey(l.partitions[0])
	return s.retry(ctx, func(ctx context.Context) error {
		rows := query.WithContext(ctx).Iter()
		var partition, row string
		for value := []byte(nil); rows.Scan(&partition, &row, &value); value = nil {
			found(timeline.Partition(partition[len(s.space):]).Key(row), present(value))
		}
		return rows.Close()
	})
}

// present keeps an empty value apart from none, whatever the driver made of it.
func present(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}

// Scan implements timeline.Reader.
func (s *Store) Scan(ctx context.Context, r timeline.Range) (found []timeline.Row, err error) {
	if r.Limit <= 0 || r.Until != "" && r.From >= r.Until {
		return nil, nil
	} else if s.away.Load() {
		return nil, errAway
	}
	key := s.partitionKey(r.Partition)
	statement, arguments := `SELECT k, v FROM rows WHERE p = ?`, []any{key}
	if r.From != "" {
		statement, arguments = statement+` AND k >= ?`, append(arguments, r.From)
	}
	if r.Until != "" {
		statement, arguments = statement+` AND k < ?`, append(arguments, r.Until)
	}
	if r.Reverse {
		statement += ` ORDER BY k DESC`
	}
	query := s.session.Query(statement+` LIMIT ?`, append(arguments, min(r.Limit, 1<<31-1))...).RoutingKey(key).PageSize(pageSize)
	err = s.retry(ctx, func(ctx context.Context) error {
		found = nil
		rows := query.WithContext(ctx).Iter()
		for row := (timeline.Row{}); rows.Scan(&row.Row, &row.Value); row.Value = nil {
			found = append(found, timeline.Row{Row: row.Row, Value: present(row.Value)})
		}
		return rows.Close()
	})
	if err != nil {
		return nil, fmt.Errorf("read Cassandra: %w", err)
	}
	return found, nil
}

// Walk implements timeline.Store. A commit that a crash left half applied stays so until its shard is
// claimed, so a tool claims every shard first.
func (s *Store) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	for state := []byte(nil); ; {
		page, next, err := s.walkPage(ctx, from, state)
		for began := time.Now(); err != nil && time.Since(began) < walkPatience && clock.Sleep(ctx, time.Second); {
			page, next, err = s.walkPage(ctx, from, state)
		}
		if err != nil {
			return fmt.Errorf("read Cassandra: %w", err)
		}
		for _, row := range page {
			if err := visit(row.Key, row.Value); err != nil {
				return err
			}
		}
		if len(next) == 0 {
			return nil
		}
		state = next
	}
}

func (s *Store) walkPage(ctx context.Context, from timeline.Partition, state []byte) (page []timeline.Write, next []byte, err error) {
	query := s.session.Query(`SELECT p, k, v FROM rows`)
	if from != "" {
		query = s.session.Query(`SELECT p, k, v FROM rows WHERE token(p) >= token(?)`, []byte(s.space+string(from)))
	}
	query = query.PageSize(pageSize).PageState(state)
	err = s.coordinators.try(ctx, func(ctx context.Context) error {
		rows := query.WithContext(ctx).Iter()
		next = slices.Clone(rows.PageState())
		var key, row string
		for value := []byte(nil); rows.Scan(&key, &row, &value); value = nil {
			if partition, ours := strings.CutPrefix(key, s.space); ours {
				page = append(page, timeline.Write{Key: timeline.Partition(partition).Key(row), Value: present(value)})
			}
		}
		return rows.Close()
	})
	return page, next, err
}
