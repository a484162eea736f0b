package files

import (
	"context"
	"errors"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const uploadSort = "file"

func footprintOf(id string) account.Footprint { return account.Footprint{Sort: uploadSort, Name: id} }

// Personal returns what is kept of a user's uploads.
func (s *Service) Personal() []personal.Part {
	return []personal.Part{{
		Name: "files", Erase: personal.EraseAt(s.db, uploadSort, s.eraseUpload), Export: personal.ExportAt(s.db, uploadSort, s.exportUpload), FindFootprints: findUploader,
	}}
}

// eraseUpload removes the bytes first, since the footprint goes with the record.
func (s *Service) eraseUpload(ctx context.Context, _ string, f account.Footprint) error {
	if s.options.Blobs == nil {
		return errNowhere
	}
	if err := s.removeBlobs(ctx, f.Name); err != nil && !errors.Is(err, lock.ErrForeign) { // for which the file's own job waits
		return err
	}
	_, err := s.forget.Do(ctx, &deletion{ID: f.Name, Outright: true})
	if problem.NotFound.Is(err) {
		return nil
	}
	return err
}

func (s *Service) exportUpload(from timeline.Source, _ string, f account.Footprint, write personal.Writer) error {
	file, exists := timeline.GetJSON[record](from, recordKey(f.Name))
	if !exists || file.isWithheld(from) {
		return nil
	}
	return write("file", uploaded{URL: s.linkTo(file.ID), Name: file.Name, MIME: file.MIME, Size: file.Size})
}

func findUploader(s timeline.Source, key timeline.Key, value []byte, found func(string, account.Footprint)) {
	if id, isFile := IDIn(key); isFile && key == recordKey(id) {
		found(timeline.DecodeJSON[record](s, value).Uploader, footprintOf(id))
	}
}
