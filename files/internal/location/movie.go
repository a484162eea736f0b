package location

import (
	"encoding/binary"
	"iter"
	"slices"
)

// maxDepth is more than the deepest place of a position: moov, trak, udta, meta.
const maxDepth = 8

var (
	containers    = []string{"moov", "trak", "mdia", "udta"}
	positionBoxes = []string{"\xa9xyz", "loci"}
)

// box is the unit of MP4, MOV, HEIC and AVIF: a size, a name and a body.
type box struct {
	name        string
	whole, body region
}

// boxes yields those that lie end to end in r. The last may be cut short.
func boxes(r region) iter.Seq[box] {
	return func(yield func(box) bool) {
		for header := r.read(0, 16); len(header) >= 8; header = r.read(0, 16) {
			size, headerBytes := bigEndian(header[:4]), int64(8)
			switch size {
			case 0:
				size = r.size
			case 1:
				size, headerBytes = bigEndian(header[8:]), 16
			}
			whole := r.part(0, size)
			if size < headerBytes || !yield(box{string(header[4:8]), whole, whole.from(headerBytes)}) {
				return
			}
			r = r.from(size)
		}
	}
}

// free turns a box into padding.
func (b box) free() {
	b.whole.write(4, []byte("free"))
	b.body.fill(0)
}

// cleanMovies looks for moov as well as for ftyp, since old files lack ftyp and damage may part the two.
func cleanMovies(r region) {
	for at := range r.find("ftyp") {
		if r.has(at-4, "\x00\x00") { // a real one is short
			cleanBoxes(r.from(at-4), 0)
		}
	}
	for at := range r.find("moov") {
		for movie := range boxes(r.from(at - 4)) {
			cleanBoxes(movie.body, 1)
			break
		}
	}
}

func cleanBoxes(r region, depth int) {
	for b := range boxes(r) {
		switch {
		case b.name == "ftyp" && b.whole.start > r.start:
			return // another movie, which is found by itself
		case slices.Contains(positionBoxes, b.name):
			b.free()
		case b.name == "meta":
			cleanMeta(b.body)
		case slices.Contains(containers, b.name) && depth < maxDepth:
			cleanBoxes(b.body, depth+1)
		}
	}
}

func cleanMeta(meta region) {
	if meta.has(0, "\x00\x00\x00\x00") { // the version and flags, which MP4 has and QuickTime lacks
		meta = meta.from(4)
	}
	positionKeys := map[int64]bool{}
	for b := range boxes(meta) {
		if b.name == "keys" {
			positionKeys = positionKeysIn(b.body)
		}
	}
	for b := range boxes(meta) {
		switch b.name {
		case "ilst":
			cleanItems(b, positionKeys)
		case "xml ":
			for range b.body.find(`"ExifGPS"`) { // a group in Sony's description of a clip
				b.free()
				break
			}
		}
	}
}

// positionKeysIn returns the numbers of the keys that name a position. They count from 1.
func positionKeysIn(keys region) map[int64]bool {
	found, number := map[int64]bool{}, int64(0)
	for key := range boxes(keys.from(8)) { // after the version, the flags and the count
		if number++; namesPosition(string(key.body.read(0, maxNameBytes))) {
			found[number] = true
		}
		if number > maxEntries {
			keys.job.fail(ErrTooComplex)
		}
	}
	return found
}

// cleanItems takes the positions out of a list of items. QuickTime allows no padding inside
// the list, so the other items move up, and the padding follows it.
func cleanItems(list box, positionKeys map[int64]bool) {
	var read, kept int64
	for item := range boxes(list.body) {
		if !isPositionItem(item, positionKeys) {
			if kept < read {
				for at, block := range item.whole.blocks(0) {
					list.body.write(kept+at, block)
				}
			}
			kept += item.whole.size
		}
		read += item.whole.size
	}
	if kept == read {
		return
	}
	padding := list.body.from(kept)
	padding.fill(0)
	padding.write(0, append(binary.BigEndian.AppendUint32(nil, uint32(padding.size)), "free"...))
	size := list.whole.size - padding.size
	if bigEndian(list.whole.read(0, 4)) == 1 {
		list.whole.write(8, binary.BigEndian.AppendUint64(nil, uint64(size)))
	} else {
		list.whole.write(0, binary.BigEndian.AppendUint32(nil, uint32(size)))
	}
}

func isPositionItem(item box, positionKeys map[int64]bool) bool {
	if item.name == "----" { // an item that holds its own name
		for b := range boxes(item.body) {
			if b.name == "name" {
				return namesPosition(string(b.body.read(0, maxNameBytes)))
			}
		}
	}
	return slices.Contains(positionBoxes, item.name) || positionKeys[bigEndian([]byte(item.name))]
}
