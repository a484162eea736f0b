package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	batchLines, batchBytes = 64 << 10, 16 << 20
	// listedErrors is how many of a batch's failed lines the server explains.
	listedErrors = 1000
)

func importCommand(ctx context.Context, args []string, c console) error {
	flags := newFlags("import")
	patience := flags.Duration("patience", 2*time.Minute, "`duration` for which a piece is sent again while the server is away or busy")
	admin, path, err := adminCommandWithOne(flags, args, c, "give one FILE of JSON Lines, which may end in .gz, or - for standard input")
	if err != nil {
		return err
	}
	if _, err := admin.Status(ctx); err != nil { // a wrong key or address should not wait for the sort
		return err
	}
	file, err := sortImport(ctx, path, c)
	if err != nil {
		return err
	}
	defer file.Close()
	s := &batchSender{admin: admin, console: c, progress: newProgress(c), patience: *patience, total: file.Lines, began: time.Now()}
	if err := s.sendAll(ctx, file); err != nil {
		return fmt.Errorf("stopped after %d of %d lines, and is safe to run again: %w", s.imported+s.failed, s.total, err)
	}
	c.printf("Imported %d lines. New users: %d.\n", s.imported, s.created)
	if s.failed > 0 {
		return fmt.Errorf("%d of %d lines failed", s.failed, s.total)
	}
	return nil
}

func sortImport(ctx context.Context, path string, c console) (*importfile.File, error) {
	input, err := c.open(path)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	var lines io.Reader = input
	if strings.HasSuffix(path, ".gz") {
		expanded, err := gzip.NewReader(lines)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		lines = expanded
	}
	sorted, err := importfile.Sort(ctx, &metered{Reader: lines, progress: newProgress(c)})
	if err != nil {
		return nil, fmt.Errorf("sorting %s: %w", path, err)
	}
	return sorted, nil
}

// batchSender sends one batch at a time, since a later one may hold later messages of the same conversation.
type batchSender struct {
	admin    *client.Admin
	console  console
	progress *progressLine
	patience time.Duration
	began    time.Time

	total, imported, failed, created int
}

func (s *batchSender) sendAll(ctx context.Context, file *importfile.File) error {
	var batch []importfile.Line
	size := 0
	err := file.Each(func(line importfile.Line) error {
		if line.Text == nil {
			s.fail(line.Number, problem.From(importfile.ErrTooLong).Message)
			return nil
		}
		batch, size = append(batch, line), size+len(line.Text)
		if len(batch) < batchLines && size < batchBytes {
			return nil
		}
		whole := batch
		batch, size = nil, 0
		return s.send(ctx, whole)
	})
	if err != nil {
		return err
	}
	return s.send(ctx, batch)
}

func (s *batchSender) fail(line int, message string) {
	s.failed++
	s.console.notef("line %d: %s\n", line, message)
}

// send repeats a batch in smaller ones if that is the only way to hear of all its failed lines.
func (s *batchSender) send(ctx context.Context, batch []importfile.Line) error {
	result, err := s.post(ctx, batch)
	if err != nil {
		return err
	}
	s.created += result.Created
	if result.Failed > len(result.Errors) && len(batch) > listedErrors {
		for smaller := range slices.Chunk(batch, listedErrors) {
			if err := s.send(ctx, smaller); err != nil {
				return err
			}
		}
		return nil
	}
	s.imported += result.Imported
	for _, failed := range result.Errors {
		s.fail(batch[failed.Line-1].Number, failed.Message)
	}
	done := s.imported + s.failed
	s.progress.report("%d of %d lines, %.0f a second", done, s.total, float64(done)/time.Since(s.began).Seconds())
	return nil
}

func (s *batchSender) post(ctx context.Context, batch []importfile.Line) (client.ImportResult, error) {
	var body bytes.Buffer
	for _, line := range batch {
		body.Write(line.Text)
		body.WriteByte('\n')
	}
	var giveUp time.Time
	for {
		result, err := s.admin.Import(ctx, bytes.NewReader(body.Bytes()))
		if giveUp.IsZero() {
			giveUp = time.Now().Add(s.patience)
		}
		refusal, refused := errors.AsType[*client.Error](err)
		if err == nil || refused && refusal.Code != client.ErrUnavailable || time.Now().After(giveUp) {
			return result, err
		}
		s.progress.report("trying again after: %v", err)
		if !clock.Sleep(ctx, time.Second/2) {
			return result, ctx.Err()
		}
	}
}
