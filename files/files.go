// Package files keeps what users upload. A file's record in the store is the truth: its bytes are
// written before the record, and removed after it.
package files

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/imserver/imserver/files/internal/picture"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/storage/room"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// Path comes before the ID in every link to a file.
const Path = "/v1/files/"

const (
	maxFileBytes = 50 << 20
	idAlphabet   = "abcdefghijklmnopqrstuvwxyz234567"
	idLength     = 26
	ownerPrefix  = "file:"
	tidyTimeout  = 10 * time.Second
)

// Blobs holds the bytes of files, under names that the server made.
type Blobs interface {
	// Put returns once the whole content is durable. After an error, it has kept none of it.
	Put(ctx context.Context, name string, content io.Reader) (size int64, err error)
	// Open fails with fs.ErrNotExist if there is no such blob.
	Open(ctx context.Context, name string) (io.ReadSeekCloser, error)
	// Remove succeeds if there is no such blob.
	Remove(ctx context.Context, name string) error
}

// Signer is Blobs that clients can download from by themselves.
type Signer interface {
	// Sign returns a link to a blob, whose response has these headers. The link is good for at least half of
	// life, and is empty if no such link can be made now.
	Sign(ctx context.Context, name string, life time.Duration, header http.Header) (string, error)
}

// record describes one file. Each has a partition to itself, at recordKey.
type record struct {
	ID       string `json:"id"`
	Uploader string `json:"uploader"`
	Name     string `json:"name,omitzero"`
	MIME     string `json:"mime"`
	Size     int64  `json:"size"`
	// ThumbnailMIME is set if it has a thumbnail.
	ThumbnailMIME string `json:"thumbnail_mime,omitzero"`
	// Counted says that its size is in its uploader's total.
	Counted bool `json:"counted,omitzero"`
	// Tracked says that its carriers have been recorded ever since its upload.
	Tracked bool `json:"tracked,omitzero"`
	// Carriers counts all of them, and Reports those that are open reports.
	Carriers int64 `json:"carriers,omitzero"`
	Reports  int64 `json:"reports,omitzero"`
	// Used says that its uploader or an import has put it in a carrier, so it ends with the last, unless it is Kept.
	Used bool `json:"used,omitzero"`
	Kept bool `json:"kept,omitzero"`
	// Deleted says that its uploader has deleted it, and that it stays only as evidence.
	Deleted bool `json:"deleted,omitzero"`
	// SweptSince is the Since of its latest sweepJob, which supersedes any earlier one.
	SweptSince api.Time               `json:"swept_since,omitzero"`
	Unknown    timeline.UnknownFields `json:",embed"`
}

func owner(id string) timeline.Owner { return timeline.NewOwner(ownerPrefix + id) }

func (f *record) plan() timeline.Plan { return timeline.Plan{Slot: owner(f.ID).Slot()} }

func recordKey(id string) timeline.Key { return owner(id).Lookup("record") }

// thumbnailKey is an empty row, by which a walk of the store finds the thumbnail's blob.
func thumbnailKey(id string) timeline.Key { return owner(id).Lookup("thumbnail") }

func thumbnailBlob(id string) string { return id + "-thumbnail" }

// Options are what a Service is made from.
type Options struct {
	Accounts *account.Registry
	Reach    reach.Rules
	// Blobs is nil if there is nowhere to keep files, and uploads are then refused.
	Blobs Blobs
	// Lock is that of Blobs.
	Lock *lock.Lock
	Room *room.Guard
	// PublicURL starts the links to files, unless CDNURL does.
	PublicURL, CDNURL string
	// CDNMaxAge is how long the CDN may serve a file without asking again.
	CDNMaxAge time.Duration
	// Redirect, if set, signs the links that downloads are sent to.
	Redirect Signer
	// Quota is how many bytes each user's files may come to, or 0 for any number.
	Quota int64
	// UnusedLife is how long a file with attached=true waits to be used, and an upload to finish: a day unless set.
	UnusedLife time.Duration
}

// Service serves uploads, downloads and deletions.
type Service struct {
	db        *timeline.DB
	options   Options
	pictures  *picture.Examiner
	quotas    *quotas
	uploaders uploaders
	finders   []Finder
	begin     *timeline.Command[record, api.Empty]
	keep      *timeline.Command[finishedUpload, api.Empty]
	forget    *timeline.Command[deletion, forgotten]
	carry     *timeline.Fanout
	sweep     *timeline.Job[sweepJob]
	abandon   *timeline.Job[string]
	erase     *timeline.Job[string]
}

// New defines the commands and jobs of files.
func New(db *timeline.DB, o Options) *Service {
	s := &Service{db: db, options: o, pictures: picture.NewExaminer(), quotas: newQuotas(db, o.Quota), uploaders: uploaders{byUser: map[string]*uploader{}}}
	s.begin = timeline.Define(db, "file.begin", (*record).plan, s.beginUpload)
	s.keep = timeline.Define(db, "file.keep", func(k *finishedUpload) timeline.Plan { return k.File.plan() }, s.keepFile)
	s.forget = timeline.Define(db, "file.forget", func(d *deletion) timeline.Plan {
		return timeline.Plan{Slot: owner(d.ID).Slot(), Frees: true}
	}, s.forgetFile)
	s.carry = timeline.NewFanout(db, timeline.FanoutSpec{Name: "file.carry", Lane: timeline.Feed, Owner: owner, Land: s.landCarrierChange})
	s.sweep = timeline.NewJob(db, "file.sweep", timeline.Feed, s.sweepFile)
	s.abandon = timeline.NewJob(db, "file.abandon", timeline.Feed, func(_ context.Context, id string) (timeline.Slice, error) {
		return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error { s.abandonUpload(tx, id); return nil }}, nil
	})
	s.erase = timeline.NewJob(db, "file.erase", timeline.Bulk, s.eraseBlobs)
	return s
}

// eraseBlobs waits for a lock that is another store's for as long as that takes, where a job that fails would be parked.
func (s *Service) eraseBlobs(ctx context.Context, id string) (timeline.Slice, error) {
	if s.options.Blobs == nil {
		return timeline.Slice{}, errNowhere
	}
	if err := s.removeBlobs(ctx, id); !errors.Is(err, lock.ErrForeign) {
		return timeline.Slice{Frees: true}, err
	}
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		s.erase.StartAt(tx, owner(id).Slot(), id, tx.Now().Add(min(s.unusedLife(), time.Hour)))
		return nil
	}}, nil
}

var (
	errNowhere = problem.Invalid.Errorf("this server has nowhere to keep files: several nodes need --files on s3:// or on a directory that they share")
	errNoFile  = problem.NotFound.Errorf("there is no such file; it may have been deleted")
)

func isID(id string) bool {
	return id != "" && len(id) <= api.MaxIDBytes && strings.Trim(id, idAlphabet) == ""
}

type fileRequest struct {
	File string `json:"file" is:"required"`
}

type deletion struct {
	ID string `json:"id"`
	By string `json:"by"`
	// Outright is for the admin key and for an erasure, which no report stands in the way of.
	Outright bool `json:"outright"`
	// Rebuilt is timeline.Rebuilt, whose row the file's own shard may be unable to read.
	Rebuilt bool `json:"rebuilt"`
}

type forgotten struct {
	// Uploader is empty if the file stays as evidence.
	Uploader string `json:"uploader"`
	// Refused says that the file stays because Uploader is not the one who asked.
	Refused bool `json:"refused,omitzero"`
}

// remove gives an admin who acts as a user only that user's rights.
func (s *Service) remove(ctx context.Context, c api.Caller, r *fileRequest) (api.Empty, error) {
	if !isID(r.File) {
		return api.Empty{}, errNoFile
	}
	rebuilt, err := s.db.AwaitRebuilt(ctx, 0)
	if err != nil {
		return api.Empty{}, err
	}
	gone, err := s.forget.Do(ctx, &deletion{r.File, c.User, c.Admin && c.User == "", rebuilt})
	if err != nil || gone.Uploader == "" {
		return api.Empty{}, err
	}
	if gone.Refused {
		return api.Empty{}, s.refusal(ctx, c.User, gone.Uploader)
	}
	s.quotas.hastenRefund(ctx, gone.Uploader, r.File)
	if s.options.Blobs != nil {
		_ = s.removeBlobs(ctx, r.File) // the job makes sure of it, but jobs wait while the disk is full
	}
	return api.Empty{}, nil
}

// refusal is the answer to a user who would delete another's file. One of another team does not exist for them.
func (s *Service) refusal(ctx context.Context, user, uploader string) error {
	meet, err := timeline.Read(ctx, s.db, func(v *timeline.View) (bool, error) { return s.options.Reach.Meet(v, user, uploader), nil })
	switch {
	case err != nil:
		return err
	case !meet:
		return errNoFile
	}
	return problem.Forbidden.Errorf("only its uploader or an admin deletes a file")
}

func (s *Service) removeBlobs(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if err := s.options.Lock.Check(ctx); err != nil {
		return err
	}
	return errors.Join(s.options.Blobs.Remove(ctx, id), s.options.Blobs.Remove(ctx, thumbnailBlob(id)))
}

func (s *Service) forgetFile(tx *timeline.Tx, d *deletion) (forgotten, error) {
	file, exists := timeline.GetJSON[record](tx, recordKey(d.ID))
	switch {
	case !exists && d.Outright && tx.Get(pendingKey(d.ID)) != nil:
		s.abandonUpload(tx, d.ID)
		return forgotten{}, nil
	case !exists:
		return forgotten{}, errNoFile
	case d.Outright:
	case file.Deleted:
		return forgotten{}, errNoFile
	case file.Uploader != d.By:
		return forgotten{Uploader: file.Uploader, Refused: true}, nil
	case file.Reports > 0 || !file.Tracked && !d.Rebuilt:
		file.Deleted = true
		s.putAndReview(tx, file)
		return forgotten{}, nil
	}
	s.drop(tx, file)
	return forgotten{Uploader: file.Uploader}, nil
}

// drop is the only way in which a file ends.
func (s *Service) drop(tx *timeline.Tx, file record) {
	tx.Delete(recordKey(file.ID))
	if file.ThumbnailMIME != "" {
		tx.Delete(thumbnailKey(file.ID))
	}
	s.quotas.send(tx, file, 0)
	s.options.Accounts.Unnote(tx, []string{file.Uploader}, footprintOf(file.ID))
	s.erase.Start(tx, owner(file.ID).Slot(), file.ID)
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("files",
		api.Raw("POST /v1/files", api.ForUsers, s.upload).ID("file.upload").Takes(uploadQuery{}).NamesNobody().Texts("name").
			Uploads("application/octet-stream").Returns(uploaded{}).
			Doc("Upload a file of at most 50 MiB. The body is the file, and Content-Type its type, which may be any."),
		api.Raw("GET /v1/files/{file}", api.ForAnyone, s.download).ID("file.get").Takes(fileRequest{}).Downloads("application/octet-stream", "*/*").
			Doc("Download a file. The URL cannot be guessed and needs no token. Only images, audio and video are served inline. One that stays only for an open report needs the admin key."),
		api.Raw("GET /v1/files/{file}/thumbnail", api.ForAnyone, s.downloadThumbnail).ID("file.thumbnail").Takes(fileRequest{}).Downloads("image/jpeg", "image/png").
			Doc("Download a picture's thumbnail. It goes with its file."),
		api.Op("", "DELETE /v1/files/{file}", s.remove).ID("file.delete").NamesNobody().For(api.ForUsersOrAdmin).
			Doc("Delete a file. For its uploader, or the admin key. If its uploader deletes it while an open report carries it, the admin key can download it until that is closed."),
	)
}
