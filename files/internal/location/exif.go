package location

import (
	"slices"
)

var (
	tiffStarts = []string{"II*\x00", "MM\x00*"}
	// rareTIFFStarts only ever start a file: BigTIFF, and the raw formats of Olympus and Panasonic.
	rareTIFFStarts = []string{"II+\x00", "MM\x00+", "IIRO", "IIRS", "MMOR", "IIU\x00"}
	// typeBytes is the size of one value, by its type's number.
	typeBytes = map[int64]int64{1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8, 129: 1}
)

const (
	subDirectoriesTag = 0x014a
	exifDirectoryTag  = 0x8769
	gpsDirectoryTag   = 0x8825
	lastGPSTag        = 0x1f

	maxDirectories = 1 << 16
	maxEntries     = 4096
	// More GPS entries or a longer value than these is damage, and blanking it could reach the pixels.
	maxGPSEntries    = 64
	maxGPSValueBytes = 4096
)

// cleanExif cleans each TIFF structure in r. Exif is one, in every format that has it.
func cleanExif(r region) {
	if slices.Contains(rareTIFFStarts, string(r.read(0, 4))) {
		newTIFF(r).clean()
	}
	for _, start := range tiffStarts {
		for at := range r.find(start) {
			t := newTIFF(r.part(at, exifSize(r, at)))
			if r.has(at-4, "CMT4") { // the box in which Canon's CR3 has a GPS directory by itself
				t.blankGPS(t.firstDirectory())
			}
			t.clean()
		}
	}
}

// exifSize is what the JPEG segment or WebP chunk around some Exif leaves for it, which keeps a damaged offset from the pixels.
func exifSize(r region, at int64) int64 {
	const label = "Exif\x00\x00"
	start := at
	if r.has(at-int64(len(label)), label) {
		start -= int64(len(label))
	}
	switch {
	case r.has(start-4, "\xff\xe1"):
		return start - 2 + bigEndian(r.read(start-2, 2)) - at
	case r.has(start-8, "EXIF"):
		return start + littleEndian(r.read(start-4, 4)) - at
	}
	return r.size
}

// tiff is a tree of directories. Each is a count, that many entries, and the offset of the next directory.
// An entry is a tag, a type, a count, and its values or, if they are too long, their offset.
type tiff struct {
	region
	little bool
	// offsetBytes and countBytes, which is of a directory's count, are larger in BigTIFF.
	offsetBytes, countBytes int64
}

func newTIFF(r region) tiff {
	t := tiff{region: r, little: r.has(0, "II"), offsetBytes: 4, countBytes: 2}
	if t.number(r.read(2, 2)) == '+' {
		t.offsetBytes, t.countBytes = 8, 8
	}
	return t
}

func (t tiff) number(data []byte) int64 {
	if t.little {
		return littleEndian(data)
	}
	return bigEndian(data)
}

func (t tiff) firstDirectory() int64 { return t.number(t.read(t.offsetBytes, t.offsetBytes)) }
func (t tiff) entryBytes() int64     { return 4 + 2*t.offsetBytes }

type entry struct {
	raw    []byte
	tag    int64
	width  int64 // of one value, or 0 if the type is unknown
	values region
}

// entries returns the whole entries of a directory, up to a limit.
func (t tiff) entries(directory, limit int64) (all []entry) {
	if directory < 2*t.offsetBytes { // 0 means none, and the header is there
		return nil
	}
	count, at := min(t.number(t.read(directory, t.countBytes)), limit), directory+t.countBytes
	for raw := range slices.Chunk(t.read(at, count*t.entryBytes()), int(t.entryBytes())) {
		if int64(len(raw)) < t.entryBytes() || !t.job.spend(0) {
			break
		}
		e := entry{raw: raw, tag: t.number(raw[:2]), width: typeBytes[t.number(raw[2:4])]}
		size := e.width * t.number(raw[4:4+t.offsetBytes])
		e.values = t.part(at+4+t.offsetBytes, size)
		if size > t.offsetBytes {
			e.values = t.part(t.number(raw[4+t.offsetBytes:]), size)
		}
		all, at = append(all, e), at+t.entryBytes()
	}
	return all
}

// offsets returns the directories that an entry points at.
func (t tiff) offsets(e entry) (all []int64) {
	if e.width != 4 && e.width != t.offsetBytes {
		return nil
	}
	for raw := range slices.Chunk(e.values.read(0, maxEntries*e.width), int(e.width)) {
		all = append(all, t.number(raw))
	}
	t.job.spend(int64(len(all)) * accessCost)
	return all
}

func (t tiff) clean() {
	seen := map[int64]bool{}
	for queue := []int64{t.firstDirectory()}; len(queue) > 0 && t.job.err == nil; queue = queue[1:] {
		if !seen[queue[0]] {
			seen[queue[0]] = true
			queue = append(queue, t.cleanDirectory(queue[0])...)
		}
		if len(seen)+len(queue) > maxDirectories {
			t.job.fail(ErrTooComplex)
		}
	}
}

// cleanDirectory blanks the GPS directory that a directory points at, takes the pointer out, and returns the other directories that it leads to.
func (t tiff) cleanDirectory(directory int64) (others []int64) {
	entries := t.entries(directory, maxEntries)
	if len(entries) == 0 {
		return nil
	}
	var kept []byte
	for _, e := range entries {
		isPointer := e.values.size == e.width && (e.width == 4 || e.width == t.offsetBytes)
		switch {
		case e.tag == gpsDirectoryTag && isPointer:
			t.blankGPS(t.number(e.values.read(0, e.width)))
			continue
		case (e.tag == exifDirectoryTag || e.tag == subDirectoriesTag) && len(others) < maxDirectories:
			others = append(others, t.offsets(e)...)
		}
		kept = append(kept, e.raw...)
	}
	size := int64(len(entries)) * t.entryBytes()
	next := t.read(directory+t.countBytes+size, t.offsetBytes)
	// A count that the entries do not bear out is damage, and what follows the real ones must not move.
	if removed := size - int64(len(kept)); removed > 0 && t.number(t.read(directory, t.countBytes)) == int64(len(entries)) {
		t.write(directory, slices.Concat(t.count(int64(len(kept))/t.entryBytes()), kept, next, make([]byte, removed)))
	}
	return append(others, t.number(next))
}

func (t tiff) count(entries int64) []byte {
	encoded := make([]byte, t.countBytes)
	encoded[0], encoded[1] = byte(entries), byte(entries>>8)
	if !t.little {
		slices.Reverse(encoded)
	}
	return encoded
}

// blankGPS touches only entries that are a GPS directory's, since a damaged pointer may lead anywhere.
func (t tiff) blankGPS(directory int64) {
	for i, e := range t.entries(directory, maxGPSEntries) {
		if e.tag > lastGPSTag || e.width == 0 {
			continue
		}
		if e.values.size <= maxGPSValueBytes {
			e.values.fill(0)
		}
		t.part(directory+t.countBytes+int64(i)*t.entryBytes(), t.entryBytes()).fill(0)
		t.write(directory, t.count(0))
	}
}
