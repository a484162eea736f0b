package pebble

import (
	"fmt"

	"github.com/imserver/imserver/internal/timeline"
)

// Pebble ends the process when its log cannot be written, so commits are refused well before the disk
// is full. What is left is for flushes and compactions, and shrinks with them on a small disk.
const (
	largestFloor    = 256 << 20
	largestMemTable = 64 << 20
)

// fitTo returns the sizes for a disk of this many bytes. Zero is a disk whose size is not known.
func fitTo(disk uint64) (floor, memTable uint64) {
	if disk == 0 {
		return 0, largestMemTable
	}
	return min(largestFloor, disk/4), min(largestMemTable, max(disk/32, 1<<20))
}

// Disk returns the bytes that are free, and the floor below which commits are refused.
// A store in memory has neither.
func (s *Store) Disk() (free, floor uint64) {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err != nil {
		return 0, 0
	}
	return usage.AvailBytes, s.floor
}

// CheckRoom returns the refusal that a commit would get now, if the disk is nearly full.
func (s *Store) CheckRoom() error {
	if free, floor := s.Disk(); free < floor {
		return fmt.Errorf("%w: the server's disk is nearly full (%d MiB free, and writes need %d MiB)", timeline.ErrRefused, free>>20, floor>>20)
	}
	return nil
}
