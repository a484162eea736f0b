package notice

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/imserver/imserver/storage/scratch"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const (
	spoolBins       = 128
	spoolChunkBytes = 16 << 10
)

// spool holds a list of users between reading it and applying it, in a temporary file if it is long.
// It gives them back in the store's order and without repeats, with one bin of slots in memory at a time.
type spool struct {
	file *scratch.File
	bins [spoolBins]struct {
		spilled []*io.SectionReader
		recent  codec.Writer
	}
}

func (s *spool) add(user string) (err error) {
	bin := &s.bins[account.Slot(user)/(timeline.Slots/spoolBins)]
	bin.recent = bin.recent.Text(user)
	if len(bin.recent) < spoolChunkBytes {
		return nil
	}
	if s.file == nil {
		if s.file, err = scratch.New(); err != nil {
			return fmt.Errorf("spool a tag list: %w", err)
		}
	}
	chunk, err := s.file.Append(bytes.NewReader(bin.recent))
	bin.spilled, bin.recent = append(bin.spilled, chunk), bin.recent[:0]
	return err
}

// each visits the users, and may be called once.
func (s *spool) each(visit func(user string) error) error {
	for _, bin := range s.bins {
		distinct := map[userPosition]bool{}
		keep := func(chunk []byte) {
			for _, user := range decodeUsers(chunk) {
				distinct[userPosition{account.Slot(user), user}] = true
			}
		}
		keep(bin.recent)
		for _, section := range bin.spilled {
			chunk, err := io.ReadAll(section)
			if err != nil {
				return err
			}
			keep(chunk)
		}
		inOrder := func(a, b userPosition) int {
			return cmp.Or(cmp.Compare(a.Slot, b.Slot), strings.Compare(a.After, b.After))
		}
		for _, at := range slices.SortedFunc(maps.Keys(distinct), inOrder) {
			if err := visit(at.After); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		s.file.Discard()
	}
}
