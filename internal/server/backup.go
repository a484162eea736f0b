package server

import (
	"net/http"
	"path/filepath"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/backup"
	"github.com/imserver/imserver/internal/files"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/storage/disk"
)

func (s *Server) serveBackup(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if s.embedded == nil {
		return problem.Invalid.Errorf("only an embedded server takes backups; a cluster is backed up with Cassandra's snapshots")
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx spools the whole store to its disk
	archive := backup.NewWriter(w)
	var uploads []string
	err := archive.Rows(r.Context(), s.embedded, func(key timeline.Key) {
		if id, isFile := files.IDIn(key); isFile && s.uploadDir != "" {
			uploads = append(uploads, id)
		}
	})
	for _, name := range []string{adminKeyFile, jwtSecretFile} {
		if err == nil && s.Config.Data != InMemory {
			err = archive.File(filepath.Join(s.Config.Data, name), name)
		}
	}
	for i := 0; i < len(uploads) && err == nil; i++ {
		err = archive.File(s.uploadDir.Path(uploads[i]), disk.Dir(filesDir).Path(uploads[i]))
	}
	if err == nil {
		err = archive.Finish()
	}
	if err != nil {
		return err
	}
	s.lastBackup.SetToCurrentTime()
	return nil
}
