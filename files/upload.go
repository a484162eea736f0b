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
	"net/url"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/imserver/imserver/files/internal/picture"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/scratch"
	"github.com/imserver/imserver/timeline"
)

type uploadQuery struct {
	Name     string `json:"name" is:"query,name"`
	Attached bool   `json:"attached" is:"query" doc:"The file goes with the last message or post that carries it, or after a day if none ever does."`
}

func parseUploadQuery(query string) (q uploadQuery, _ error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return q, problem.Invalid.Errorf("malformed query: %.100v", err)
	}
	for parameter := range parameters {
		if parameter != "name" && parameter != "attached" {
			return q, problem.Invalid.Errorf("unknown parameter %s", api.Quote(parameter))
		}
	}
	q.Name = parameters.Get("name")
	if !utf8.ValidString(q.Name) || strings.ContainsFunc(q.Name, unicode.IsControl) {
		return q, problem.Invalid.Errorf("name must be UTF-8 without control characters")
	}
	if parameters.Has("attached") {
		q.Attached, err = strconv.ParseBool(parameters.Get("attached"))
	}
	if err != nil {
		return q, problem.Invalid.Errorf("attached must be true or false")
	}
	return q, api.CheckSize("name", len(q.Name), api.MaxNameBytes)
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
	ctx := r.Context()
	query, queryErr := parseUploadQuery(r.URL.RawQuery)
	kind, kindErr := declaredType(r.Header.Get("Content-Type"))
	body, err := api.Upload(r, "a file", maxFileBytes)
	if err := cmp.Or(queryErr, kindErr, err); err != nil {
		return err
	}
	file := record{ID: strings.ToLower(rand.Text())[:randomLength], Uploader: c.User, Name: query.Name, MIME: kind, Counted: true}
	if query.Attached {
		file.ID += attachedMark
	}
	if err := s.quotas.admit(ctx, c.User, r.ContentLength); err != nil {
		return err
	}
	shown, err := s.receive(ctx, &file, body)
	if err != nil {
		return err
	}
	if err := s.record(ctx, &file, shown); err != nil {
		// Whether or not the record was made, nobody knows its ID.
		return errors.Join(err, s.removeBlobs(ctx, file.ID))
	}
	answer := uploaded{s.linkTo(file.ID), file.Name, file.MIME, file.Size, shown.Width, shown.Height, ""}
	if file.ThumbnailMIME != "" {
		answer.Thumbnail = answer.URL + "/thumbnail"
	}
	return api.Respond(w, http.StatusOK, answer)
}

func (s *Service) linkTo(id string) string {
	return strings.TrimRight(cmp.Or(s.options.CDNURL, s.options.PublicURL), "/") + Path + id
}

// receive stores a file's bytes, and fills in its size and any type that it lacks.
func (s *Service) receive(ctx context.Context, file *record, body io.Reader) (shown picture.Picture, _ error) {
	buffered := bufio.NewReader(body)
	start, err := buffered.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return shown, err
	}
	if file.MIME == "" {
		file.MIME = guessType(file.Name, start)
	}
	body = buffered
	if picture.Begins(start) {
		spool, err := scratch.New()
		if err != nil {
			return shown, err
		}
		defer spool.Discard()
		whole, err := spool.Append(body)
		if err != nil {
			return shown, err
		}
		shown, body = s.pictures.Examine(ctx, whole), whole
	}
	file.Size, err = s.options.Blobs.Put(ctx, file.ID, body)
	return shown, err
}

// record makes a file exist, with its thumbnail.
func (s *Service) record(ctx context.Context, file *record, shown picture.Picture) error {
	if err := s.quotas.reserve(ctx, *file); err != nil {
		return err
	}
	var err error
	if shown.Thumbnail != nil {
		file.ThumbnailMIME = shown.ThumbnailMIME
		_, err = s.options.Blobs.Put(ctx, thumbnailBlob(file.ID), bytes.NewReader(shown.Thumbnail))
	}
	if err == nil {
		_, err = s.keep.Do(ctx, file)
	}
	if err != nil {
		s.quotas.hastenRefund(ctx, file.Uploader, file.ID)
	}
	return err
}

func (s *Service) keepFile(tx *timeline.Tx, file *record) (api.Empty, error) {
	timeline.PutJSON(tx, recordKey(file.ID), file)
	if file.ThumbnailMIME != "" {
		tx.Put(thumbnailKey(file.ID), nil)
	}
	s.quotas.send(tx, *file, file.Size)
	s.options.Accounts.Note(tx, file.Uploader, footprintOf(file.ID))
	if isAttached(file.ID) {
		s.sweepAfter(tx, file.ID, cmp.Or(s.options.UnusedLife, defaultUnusedLife))
	}
	return api.Empty{}, nil
}
