// Package importer brings in users, groups, messages and posts from JSON Lines. It orders the lines and
// shares them out among the writers; what a line means is for its feature to say.
package importer

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/storage/room"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user"
)

const (
	maxBodyBytes = 256 << 20
	maxErrors    = 1000 // that are listed; all are counted
	// Two batches are in memory at once. The larger one is, the more of a conversation one commit takes.
	batchLines, batchBytes = 16 << 10, 4 << 20
)

// Importer serves imports.
type Importer struct {
	DB        *timeline.DB
	Relations *user.Relations
	Chat      *conversation.Service
	Feeds     *feed.Service
	Room      *room.Guard
}

// Operations returns the rows of the gateway's table.
func (im *Importer) Operations() []api.Operation {
	return api.Group("users",
		api.Raw("POST /v1/admin/import", api.ForAdmin, im.serve).ID("admin.import").
			Takes(importOptions{}).Uploads("application/octet-stream", "application/x-ndjson").Returns(importResult{}).
			Doc("Import users, follows, friendships, groups, channels, messages and posts. JSON Lines in any order, at most 256 MiB, as docs/data.md describes them. "+
				"It notifies nobody and is safe to repeat."),
	)
}

type importOptions struct {
	DryRun     bool `json:"dry_run" is:"query" doc:"Report what would fail, and store nothing."`
	SkipFailed bool `json:"skip_failed" is:"query" doc:"Hold nothing back for a line that fails. It may then be too late to import that line."`
}

// job is one request.
type job struct {
	*Importer
	mode  importfile.Mode
	holds *importfile.Holds
}

type importResult struct {
	Imported int         `json:"imported"`
	Created  int         `json:"created" doc:"Users that did not exist before."`
	Failed   int         `json:"failed" doc:"Lines that were refused. errors explains the first of them."`
	Held     int         `json:"held" doc:"Lines that were not stored, because they must follow one that failed."`
	Errors   []lineError `json:"errors"`
}

type lineError struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// serve takes the whole body before it stores any of it, so one that is too large or cut short changes nothing.
func (im *Importer) serve(w http.ResponseWriter, request *http.Request, _ api.Caller) error {
	var options importOptions
	if err := api.DecodeQuery(request.URL.RawQuery, &options); err != nil {
		return err
	}
	j := &job{im, importfile.Mode{SkipFailed: options.SkipFailed}, &importfile.Holds{Off: options.SkipFailed}}
	if options.DryRun {
		j.mode.DryRun = importfile.NewDryRun(im.DB)
	}
	body, err := api.Upload(request, "an import", maxBodyBytes)
	if err := cmp.Or(err, im.Room.Check(request.ContentLength)); err != nil {
		return err
	}
	file, err := importfile.Sort(request.Context(), im.Room.Reader(body))
	if err != nil {
		return err
	}
	defer file.Close()
	result, err := j.importFile(request.Context(), file)
	if err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, result)
}

// importFile parses each batch while the one before it is stored.
func (j *job) importFile(ctx context.Context, file *importfile.File) (result importResult, _ error) {
	var storing errgroup.Group
	b := &batch{}
	flush := func() error {
		if err := storing.Wait(); err != nil {
			return err
		}
		if err := j.Room.Check(int64(b.bytes)); err != nil {
			return err
		}
		whole := b
		b = &batch{}
		storing.Go(func() error {
			created, err := j.store(ctx, whole)
			result.count(whole.lines, j.holds, created)
			return err
		})
		return nil
	}
	err := file.Each(func(l importfile.Line) error {
		b.add(l)
		if len(b.lines) < batchLines && b.bytes < batchBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	err = cmp.Or(storing.Wait(), err)
	return result, err
}

func (result *importResult) count(lines []*line, holds *importfile.Holds, created int) {
	result.Created += created
	for _, l := range lines {
		switch {
		case l.err != nil:
			result.Failed++
			result.Errors = append(result.Errors, lineError{l.Number, problem.From(l.err).Message})
		case holds.Has(l.Line):
			result.Held++
		default:
			result.Imported++
		}
	}
	slices.SortFunc(result.Errors, func(a, b lineError) int { return cmp.Compare(a.Line, b.Line) })
	result.Errors = result.Errors[:min(len(result.Errors), maxErrors)]
}
