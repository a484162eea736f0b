package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/importer"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/importer/source"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	batchLines, batchBytes = 64 << 10, 16 << 20
	// listedErrors is how many of a batch's failed lines the server explains.
	listedErrors  = 1000
	printedErrors = 20
)

func importCommand(ctx context.Context, args []string, c console) error {
	flags := newFlags("import")
	patience := flags.Duration("patience", 2*time.Minute, "`duration` for which a piece is sent again while the server is away or busy")
	var options client.ImportOptions
	flags.BoolVar(&options.DryRun, "dry-run", false, "report what would fail, and store nothing")
	flags.BoolVar(&options.SkipFailed, "skip-failed", false, "hold nothing back for a line that fails, though it may then be too late to import that line")
	var export source.Options
	flags.StringVar(&export.From, "from", "", "`service` whose export FILE is: slack or stream")
	flags.StringVar(&export.Team, "team", "", "`team` that has all of the export")
	flags.StringVar(&export.Prefix, "prefix", "", "`text` that starts every user ID and key of the export")
	admin, path, err := adminCommandWithOne(flags, args, c, "give one FILE of JSON Lines or an export, which may end in .gz, or - for standard input")
	if err != nil {
		return err
	}
	if _, err := admin.Status(ctx); err != nil { // a wrong key or address should not wait for the sort
		return err
	}
	file, losses, err := sortImport(ctx, path, export, options.DryRun, c)
	if err != nil {
		return err
	}
	defer file.Close()
	s := &batchSender{admin: admin, options: options, console: c, progress: newProgress(c), patience: *patience, total: file.Lines, began: time.Now()}
	s.holds.Off, s.converted = options.SkipFailed, export.From != ""
	if file.Unreadable > 0 && !options.SkipFailed && !options.DryRun {
		return s.refuse(file)
	}
	if err := s.sendAll(ctx, file); err != nil {
		return fmt.Errorf("stopped after %d of %d lines, and is safe to run again: %w", s.done(), s.total, err)
	}
	err = s.sumUp()
	if len(losses) > 0 {
		c.printf("Not carried over:\n%s", losses)
	}
	return err
}

func sortImport(ctx context.Context, path string, export source.Options, dryRun bool, c console) (*importfile.File, source.Losses, error) {
	input, err := c.open(path)
	if err != nil {
		return nil, nil, err
	}
	defer input.Close()
	var lines io.Reader = input
	if strings.HasSuffix(path, ".gz") {
		expanded, err := gzip.NewReader(lines)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", path, err)
		}
		lines = expanded
	}
	own, losses, err := source.Lines(ctx, export, path, &metered{Reader: lines, progress: newProgress(c)})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	defer own.Close()
	sort := importfile.Sort
	if dryRun { // in which the server knows nothing of earlier batches
		sort = importfile.SortByChain
	}
	sorted, err := sort(ctx, own)
	if err != nil {
		return nil, nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return sorted, losses, nil
}

// batchSender sends one batch at a time, since a later one may hold later messages of the same conversation.
type batchSender struct {
	admin    *client.Admin
	console  console
	progress *progressLine
	patience time.Duration
	began    time.Time

	options client.ImportOptions
	// converted says that the lines are made from an export, so that their numbers mean nothing to the user.
	converted bool
	// holds carries failures from each batch to the later ones.
	holds importfile.Holds
	// teams has the lines that give users their teams, which a dry run repeats in each later batch.
	teams []importfile.Line

	total, imported, failed, held, created int
}

func (s *batchSender) done() int { return s.imported + s.failed + s.held }

// refuse reports all that is wrong with a file that has unreadable lines, and sends none of it.
func (s *batchSender) refuse(file *importfile.File) error {
	err := file.Each(func(line importfile.Line) error { s.passes(line); return nil })
	return cmp.Or(err, fmt.Errorf("%s, and nothing was imported, since it is not known where %d of them belong. Mend them, or give --skip-failed to leave them out",
		s.failures(), file.Unreadable))
}

func (s *batchSender) failures() string {
	if s.failed > printedErrors {
		return fmt.Sprintf("%d of %d lines failed, of which %d are shown", s.failed, s.total, printedErrors)
	}
	return fmt.Sprintf("%d of %d lines failed", s.failed, s.total)
}

func (s *batchSender) sumUp() error {
	if s.options.DryRun {
		s.console.printf("Would import %d lines. Nothing was stored.\n", s.imported)
	} else {
		s.console.printf("Imported %d lines. New users: %d.\n", s.imported, s.created)
	}
	switch {
	case s.held > 0:
		return fmt.Errorf("%s, and %d that must follow them are held back. Mend the file and import it again, or give --skip-failed", s.failures(), s.held)
	case s.failed > 0:
		return errors.New(s.failures())
	}
	return nil
}

func (s *batchSender) sendAll(ctx context.Context, file *importfile.File) error {
	var batch []importfile.Line
	size := 0
	err := file.Each(func(line importfile.Line) error {
		isFull := len(batch) >= batchLines || size >= batchBytes
		if isFull && (!s.options.DryRun || line.Kind <= importfile.User || line.Chain != batch[len(batch)-1].Chain) {
			if err := s.send(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
		if line.Kind == importfile.Unreadable || s.holds.Has(line) {
			s.leaveOut(line)
		} else {
			batch, size = append(batch, line), size+len(line.Text)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.send(ctx, batch)
}

// leaveOut counts a line that is not sent as the server would have.
func (s *batchSender) leaveOut(line importfile.Line) {
	if s.passes(line) {
		s.held++
	}
}

// passes checks a line as far as can be done without the server, and fails it if need be.
func (s *batchSender) passes(line importfile.Line) bool {
	err := importer.Check(line)
	if err != nil {
		s.fail(line, problem.From(err).Message)
	}
	return err == nil
}

func (s *batchSender) fail(line importfile.Line, message string) {
	s.holds.Fail(line)
	where := fmt.Sprint("line ", line.Number)
	if s.converted { // each starts with its kind and ID
		first, _, _ := bytes.Cut(line.Text, []byte(`,"`))
		where = cmp.Or(strings.Trim(string(first), "{}"), where)
	}
	if s.failed++; s.failed <= printedErrors {
		s.console.notef("%s: %s\n", where, message)
	}
}

// send repeats a batch in smaller ones if that is the only way to hear of all the failures that hold lines back.
func (s *batchSender) send(ctx context.Context, batch []importfile.Line) error {
	result, err := s.post(ctx, slices.Concat(batch, s.teams))
	if err != nil {
		return err
	}
	s.created += result.Created
	if result.Failed > len(result.Errors) && len(batch) > listedErrors && !s.options.SkipFailed && !s.options.DryRun {
		return s.sendSmaller(ctx, batch)
	}
	repeated := len(s.teams)
	for _, failed := range result.Errors {
		if failed.Line <= len(batch) {
			s.fail(batch[failed.Line-1], failed.Message)
		} else {
			repeated--
		}
	}
	s.imported, s.held, s.failed = s.imported+result.Imported-repeated, s.held+result.Held, s.failed+result.Failed-len(result.Errors)
	for _, line := range batch {
		if s.options.DryRun && line.Kind == importfile.User && line.Chain != "" && importer.Check(line) == nil {
			s.teams = append(s.teams, line)
		}
	}
	s.progress.report("%d of %d lines, %.0f a second", s.done(), s.total, float64(s.done())/time.Since(s.began).Seconds())
	return nil
}

func (s *batchSender) sendSmaller(ctx context.Context, batch []importfile.Line) error {
	for smaller := range slices.Chunk(batch, listedErrors) {
		var free []importfile.Line
		for _, line := range smaller {
			if s.holds.Has(line) {
				s.leaveOut(line)
			} else {
				free = append(free, line)
			}
		}
		if err := s.send(ctx, free); err != nil {
			return err
		}
	}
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
		result, err := s.admin.ImportWith(ctx, bytes.NewReader(body.Bytes()), s.options)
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
