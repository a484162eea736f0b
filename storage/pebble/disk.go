package pebble

import (
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/timeline"
)

// Pebble ends the process when its log cannot be written, so commits are refused well before the disk
// is full, those of the lowest priority first. The limits shrink on a small disk.
const (
	largestFloor    = 256 << 20
	largestMemTable = 64 << 20
	// reserveFile holds room that no other program can take, until a start or a freeing commit needs it.
	reserveFile = "RESERVE"
)

// limits are sizes in bytes.
type limits struct {
	// needs is the free space below which a commit is refused, by its priority.
	needs             [timeline.FreeingPriority + 1]uint64
	reserve, memTable uint64
}

// fitTo returns the limits for a disk of this many bytes. Zero is a disk whose size is not known.
func fitTo(disk, minFree uint64) limits {
	if disk == 0 {
		return limits{memTable: largestMemTable}
	}
	floor := min(largestFloor, disk/4)
	l := limits{reserve: floor / 4, memTable: min(largestMemTable, max(disk/32, 1<<20))}
	if minFree == 0 {
		minFree = floor
	}
	l.needs[timeline.OrdinaryPriority] = minFree
	l.needs[timeline.AcceptedPriority] = min(minFree, floor) / 2
	l.needs[timeline.FreeingPriority] = min(minFree, floor) / 32
	return l
}

// Disk returns the bytes that are free, and the floor below which ordinary commits are refused.
// A store in memory has neither.
func (s *Store) Disk() (free, floor uint64) {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err != nil {
		return 0, 0
	}
	return usage.AvailBytes, s.needs[timeline.OrdinaryPriority]
}

// CheckRoom returns the refusal that an ordinary commit would get now, if the disk is nearly full.
func (s *Store) CheckRoom() error { return s.checkRoom(s.needs[timeline.OrdinaryPriority]) }

func (s *Store) checkRoom(need uint64) error {
	if free, floor := s.Disk(); floor > 0 && free < need {
		return fmt.Errorf("%w (%d MiB free, and this write needs %d MiB)", timeline.ErrFull, free>>20, need>>20)
	}
	return nil
}

// roomFor returns the refusal of a commit that does not fit. The caller holds commitMu.
func (s *Store) roomFor(priority timeline.Priority) error {
	if priority == timeline.FreeingPriority {
		return s.makeRoom(s.needs[priority])
	}
	return s.checkRoom(s.needs[priority])
}

// makeRoom is checkRoom for what may spend the reserve.
func (s *Store) makeRoom(need uint64) error {
	if s.checkRoom(need) == nil {
		return nil
	}
	_ = s.fs.Remove(s.path(reserveFile)) // it may be spent already
	s.reserved = false
	return s.checkRoom(need)
}

// keepReserve sets room aside once there is some to spare. Where a file system cannot, the store does without.
func (s *Store) keepReserve() {
	if s.reserved || s.reserve == 0 || s.checkRoom(s.needs[timeline.OrdinaryPriority]+2*s.reserve) != nil {
		return
	}
	s.reserved = true
	if file, err := s.fs.Create(s.path(reserveFile), vfs.WriteCategoryUnspecified); err == nil {
		_, _ = file.Preallocate(0, int64(s.reserve)), file.Close()
	}
}

// sparingFS fails a compaction before it takes the last of the disk, which the log and flushes need.
// Pebble deletes what the compaction wrote, and tries again.
type sparingFS struct {
	vfs.FS
	store *Store
}

func (f sparingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(name, category)
	if err == nil && category == "pebble-compaction" {
		file = &sparingFile{File: file, store: f.store}
	}
	return file, err
}

type sparingFile struct {
	vfs.File
	store     *Store
	allowance int // bytes until the next look at the disk
}

func (f *sparingFile) Write(p []byte) (int, error) {
	f.allowance -= len(p)
	if f.allowance < 0 {
		if f.store.checkRoom(f.store.needs[timeline.AcceptedPriority]) != nil {
			time.Sleep(time.Second) // or Pebble would try again at once
			return 0, errors.New("a compaction waits for room on the disk")
		}
		f.allowance = 256 << 10
	}
	return f.File.Write(p)
}
