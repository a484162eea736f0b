package files

import (
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// maxRanges bounds what one request costs, since a bucket is asked for each. One with more gets the whole file.
const maxRanges = 4

// signedLife lets a player go on asking for ranges. A deletion ends a signed link sooner.
const signedLife = time.Hour

func (s *Service) download(w http.ResponseWriter, r *http.Request, c api.Caller) error {
	file, err := s.requested(r, c)
	if err != nil {
		return err
	}
	return s.serve(w, r, file)
}

func (s *Service) downloadThumbnail(w http.ResponseWriter, r *http.Request, c api.Caller) error {
	file, err := s.requested(r, c)
	if err != nil {
		return err
	}
	if file.ThumbnailMIME == "" {
		return problem.NotFound.Errorf("this file has no thumbnail")
	}
	file.record = record{ID: thumbnailBlob(file.ID), MIME: file.ThumbnailMIME}
	return s.serve(w, r, file)
}

// served is a file that the caller may have.
type served struct {
	record
	// withheld says that others may not, so no CDN may keep it and no signed link lead to it.
	withheld bool
}

func (s *Service) requested(r *http.Request, c api.Caller) (served, error) {
	id := r.PathValue("file")
	if !isID(id) || s.options.Blobs == nil {
		return served{}, errNoFile
	}
	return timeline.Read(r.Context(), s.db, func(v *timeline.View) (served, error) {
		file, exists := timeline.GetJSON[record](v, recordKey(id))
		withheld := file.isWithheld(v)
		if exists && (!withheld || c.Admin) {
			return served{file, withheld}, nil
		}
		return served{}, errNoFile
	})
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request, file served) error {
	if s.options.Redirect != nil && !file.withheld && r.Method == http.MethodGet { // a link is signed for one method
		if redirected, err := s.redirect(w, r, file.record); redirected || err != nil {
			return err
		}
	}
	content, err := s.options.Blobs.Open(r.Context(), file.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return problem.NotFound.Errorf("the file's bytes are not in this node's --files")
	} else if err != nil {
		return err
	}
	defer content.Close()
	describe(w.Header(), file.record)
	if file.withheld {
		w.Header().Set("Cache-Control", "no-store")
	} else if s.options.CDNURL != "" {
		w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%d, must-revalidate", s.options.CDNMaxAge/time.Second))
	}
	if strings.Count(r.Header.Get("Range"), ",") >= maxRanges {
		r.Header.Del("Range")
	}
	http.ServeContent(w, r, "", time.Time{}, content)
	return nil
}

func (s *Service) redirect(w http.ResponseWriter, r *http.Request, file record) (redirected bool, _ error) {
	header := http.Header{}
	describe(header, file)
	link, err := s.options.Redirect.Sign(r.Context(), file.ID, signedLife, header)
	if link == "" {
		return false, err
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", link)
	w.WriteHeader(http.StatusFound)
	return true, nil
}

// describe sets the headers that keep an upload from running in the server's origin. The gateway adds
// nosniff, so a browser believes the type, and the sandbox holds even if it should not.
func describe(header http.Header, file record) {
	kind, disposition := servedAs(file.MIME)
	if file.Name != "" {
		disposition = mime.FormatMediaType(disposition, map[string]string{"filename": file.Name})
	}
	header.Set("Content-Type", kind)
	header.Set("Content-Disposition", disposition)
	header.Set("Content-Security-Policy", "default-src 'none'; media-src 'self'; style-src 'unsafe-inline'; sandbox")
	header.Set("Cache-Control", "private, no-cache") // so that a deletion takes effect at once
	header.Set("ETag", `"`+file.ID+`"`)
}

// servedAs keeps only the types that no browser runs, whether as a page, a script or a style sheet.
func servedAs(declared string) (kind, disposition string) {
	switch {
	case isMedia(declared):
		return declared, "inline"
	case slices.Contains([]string{"text/plain", "text/csv", "application/json", "application/pdf", "application/zip"}, declared):
		return declared, "attachment"
	}
	return plainBytes, "attachment"
}
