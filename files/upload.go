package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strings"
	"unicode"

	"github.com/imserver/imserver/files/internal/location"
	"github.com/imserver/imserver/files/internal/picture"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/storage/scratch"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type uploadQuery struct {
	Name     string `json:"name" is:"query,name"`
	Attached bool   `json:"attached" is:"query" doc:"If its uploader has not put the file in a message, a post or an avatar within a day, it goes as though they had."`
	Keep     bool   `json:"keep" is:"query" doc:"The file stays until it is deleted, and does not go with the last thing that carries it."`
	Original bool   `json:"original" is:"query" doc:"Keeps every byte. Otherwise a picture or a video loses the position at which it was taken."`
}

func parseUploadQuery(query string) (q uploadQuery, _ error) {
	if err := api.DecodeQuery(query, &q); err != nil {
		return q, err
	}
	if q.Attached && q.Keep {
		return q, problem.Invalid.Errorf("give attached or keep, not both")
	}
	if strings.ContainsFunc(q.Name, unicode.IsControl) {
		return q, problem.Invalid.Errorf("name must be UTF-8 without control characters")
	}
	return q, nil
}

// uploaded is an api.Attachment with its zero values written out.
type uploaded struct {
	URL       string `json:"url"`
	Name      string `json:"name"`
	MIME      string `json:"mime"`
	Size      int64  `json:"size"`
	Width     int    `json:"width,omitzero" doc:"Of a JPEG, PNG, GIF or WebP, as it is shown."`
	Height    int    `json:"height,omitzero"`
	Thumbnail string `json:"thumbnail,omitzero" doc:"The URL of a small copy of a picture."`
}

func (s *Service) upload(w http.ResponseWriter, r *http.Request, c api.Caller) error {
	if s.options.Blobs == nil {
		return errNowhere
	}
	query, queryErr := parseUploadQuery(r.URL.RawQuery)
	kind, kindErr := declaredType(r.Header.Get("Content-Type"))
	body, err := api.Upload(r, "a file", maxFileBytes)
	if err := cmp.Or(queryErr, kindErr, err); err != nil {
		return err
	}
	answer, err := s.store(r.Context(), c, query, kind, body, r.ContentLength)
	if err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, answer)
}

// store makes a file. An unknown size is negative.
func (s *Service) store(ctx context.Context, c api.Caller, query uploadQuery, kind string, body io.Reader, size int64) (none uploaded, _ error) {
	file := record{
		ID: strings.ToLower(rand.Text())[:idLength], Uploader: c.User, Name: query.Name, MIME: kind, Counted: true, Tracked: true, Kept: query.Keep,
	}
	quota := s.quotas.limitOf(c)
	if err := s.quotas.admit(ctx, c.User, size, quota); err != nil {
		return none, err
	}
	if err := s.options.Room.Check(size); err != nil {
		return none, err
	}
	if _, err := s.begin.Do(ctx, &record{ID: file.ID, Uploader: file.Uploader}); err != nil {
		return none, err
	}
	arriving := s.uploaders.begin(c.User, body, quota)
	defer arriving.end()
	shown, err := s.receive(ctx, &file, arriving, query.Original)
	if err != nil {
		return none, err
	}
	if err := s.record(ctx, &file, shown, query.Attached, quota); err != nil {
		// Whether or not the record was made, nobody knows its ID.
		return none, errors.Join(err, s.removeBlobs(ctx, file.ID))
	}
	answer := uploaded{s.linkTo(file.ID), file.Name, file.MIME, file.Size, shown.Width, shown.Height, ""}
	if file.ThumbnailMIME != "" {
		answer.Thumbnail = answer.URL + "/thumbnail"
	}
	return answer, nil
}

func (s *Service) linkTo(id string) string {
	return strings.TrimRight(cmp.Or(s.options.CDNURL, s.options.PublicURL), "/") + Path + id
}

// receive stores a file's bytes, and fills in its size and any type that it lacks.
func (s *Service) receive(ctx context.Context, file *record, arriving *arrival, original bool) (shown picture.Picture, _ error) {
	buffered := bufio.NewReader(arriving)
	start, err := buffered.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return shown, err
	}
	if file.MIME == "" {
		file.MIME = guessType(file.Name, start)
	}
	var body io.Reader = buffered
	if mayHavePosition := !original && location.Begins(start); mayHavePosition || picture.Begins(start) {
		spool, err := scratch.New()
		if err != nil {
			return shown, err
		}
		defer spool.Discard()
		whole, err := spool.Append(s.options.Room.Reader(body))
		if err != nil {
			return shown, err
		}
		err = arriving.inTurn(ctx, func() error {
			if mayHavePosition {
				if err := location.Remove(spool, whole.Size()); err != nil {
					return err
				}
			}
			shown = s.pictures.Examine(ctx, whole)
			return nil
		})
		if errors.Is(err, location.ErrTooComplex) {
			return shown, problem.Invalid.Errorf("%v to remove its position from; original=true stores it as it is", err)
		}
		if err != nil {
			return shown, err
		}
		body = whole
	}
	file.Size, err = s.options.Blobs.Put(ctx, file.ID, s.options.Room.Reader(body))
	return shown, err
}

// record makes a file exist, with its thumbnail.
func (s *Service) record(ctx context.Context, file *record, shown picture.Picture, attached bool, quota int64) error {
	if err := s.quotas.reserve(ctx, *file, quota); err != nil {
		return err
	}
	var err error
	if shown.Thumbnail != nil {
		file.ThumbnailMIME = shown.ThumbnailMIME
		_, err = s.options.Blobs.Put(ctx, thumbnailBlob(file.ID), bytes.NewReader(shown.Thumbnail))
	}
	if err == nil {
		_, err = s.keep.Do(ctx, &finishedUpload{*file, attached})
	}
	if err != nil {
		s.quotas.hastenRefund(ctx, file.Uploader, file.ID)
	}
	return err
}

type finishedUpload struct {
	File     record `json:"file"`
	Attached bool   `json:"attached"`
}

func (s *Service) keepFile(tx *timeline.Tx, in *finishedUpload) (api.Empty, error) {
	file := in.File
	if tx.Get(pendingKey(file.ID)) == nil {
		return api.Empty{}, problem.Conflict.Errorf("the upload was given up, because it took too long or its user was erased")
	}
	tx.Delete(pendingKey(file.ID))
	timeline.PutJSON(tx, recordKey(file.ID), file)
	if file.ThumbnailMIME != "" {
		tx.Put(thumbnailKey(file.ID), nil)
	}
	s.quotas.send(tx, file, file.Size)
	if in.Attached {
		s.sweepAfter(tx, file.ID, s.unusedLife())
	}
	return api.Empty{}, nil
}
