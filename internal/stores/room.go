package stores

import (
	"cmp"
	"math"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/storage/room"
)

const (
	// largestMargin is the room that uploads leave for messages, or an eighth of a disk if that is less.
	largestMargin = 512 << 20
	// largestFileQuota is each user's by default, or a twentieth of the files' disk if that is less.
	largestFileQuota = 5 << 30
)

// keepRoom has uploads and imports stop a margin above floor on the disk of dir. It returns that disk's size,
// which is 0 for one in memory.
func (s *Stores) keepRoom(dir string, floor uint64) (size uint64) {
	system := cmp.Or(s.Hooks.FS, vfs.Default)
	disk, err := system.GetDiskUsage(dir)
	if err != nil || disk.TotalBytes == 0 {
		return 0
	}
	s.Room.Disks = append(s.Room.Disks, room.Disk{Floor: floor + min(largestMargin, disk.TotalBytes/8), Free: func() uint64 {
		now, err := system.GetDiskUsage(dir)
		if err != nil {
			return math.MaxUint64 // the write itself will say what is wrong
		}
		return now.AvailBytes
	}})
	return disk.TotalBytes
}

// DefaultFileQuota is how many bytes each user's files may come to, unless the operator says.
func (s *Stores) DefaultFileQuota() int64 {
	if s.uploadDiskBytes == 0 { // a bucket has no size
		return largestFileQuota
	}
	return int64(min(largestFileQuota, s.uploadDiskBytes/20))
}
