package imserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/internal/archive"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/s3"
	"github.com/imserver/imserver/timeline"
)

// This file wires what becomes of old messages: they move to the archive, and they expire.

// addArchive wraps the store even without --archive, so that archived history never reads as missing.
func (s *Server) addArchive(ctx context.Context) error {
	blobs, err := s.openArchive(ctx)
	if err != nil {
		return fmt.Errorf("--archive: %w", err)
	}
	s.archive = archive.New(s.store, conversation.MessageKind, blobs)
	s.store = s.archive
	return nil
}

func (s *Server) openArchive(ctx context.Context) (archive.Blobs, error) {
	place := s.config.Archive
	switch link, err := url.Parse(place); {
	case place == "":
		return nil, nil
	case strings.HasPrefix(place, "s3://"):
		return s3.Open(ctx, place, s.config.Log)
	case err == nil && link.Scheme == "file" && link.Host == "" && link.Path != "":
		place = filepath.FromSlash(link.Path)
	case strings.Contains(place, "://"):
		return nil, errors.New("it must be a directory, or start with file:/// or s3://")
	}
	dir := disk.Dir(place)
	if s.offline {
		_, err := os.Stat(place) // or a mistyped name would pass for the loss of everything
		return dir, err
	}
	s.onStart(dir.StartTidying)
	return dir, dir.Prepare()
}

func (s *Server) wireAging(context.Context) error {
	c := &s.config
	if c.Archive != "" && !s.offline {
		s.archive.Keep(s.engine, c.ArchiveAfter)
	}
	if c.MessageRetention > 0 {
		// Sending sets a conversation's timer, so this finds only what was sent under another setting.
		every := max(c.MessageRetention/10, time.Minute)
		s.engine.AddPass(timeline.Pass{Name: "retention", Store: s.archive.Store, Age: c.MessageRetention, Every: every, Visit: timeline.EachRow(s.chat.ReviewExpiry)})
	}
	return nil
}
