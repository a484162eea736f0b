package location

import (
	"bufio"
	"maps"
	"slices"
	"strings"
)

// cleanXMP turns each property that is part of a position into spaces. The others stay, since
// viewers need them to show HDR pictures, panoramas and motion photos.
func cleanXMP(r region) {
	for _, root := range []string{"x:xmpmeta", "rdf:RDF"} { // the first is optional
		var done int64
		for at := range r.find("<" + root) {
			if at >= done {
				done = at + newXMP(r.from(at)).clean(root)
			}
		}
	}
}

// cleanExtendedXMP cleans the XMP that a JPEG spreads over several segments, which may be in any order.
func cleanExtendedXMP(r region) {
	const label, idBytes = "http://ns.adobe.com/xmp/extension/\x00", 32
	const headerBytes = int64(len(label)) + idBytes + 8 // the last are the whole's length and this piece's offset
	id, byOffset := "", map[int64]region{}
	flush := func() {
		var all pieces
		for _, offset := range slices.Sorted(maps.Keys(byOffset)) {
			all = append(all, byOffset[offset])
		}
		cleanXMP(all.joined(r.job))
		clear(byOffset)
	}
	for at := range r.find(label) {
		segment := r.part(at, bigEndian(r.read(at-2, 2))-2)
		itsID, offset := string(segment.read(int64(len(label)), idBytes)), bigEndian(segment.read(headerBytes-4, 4))
		if _, repeated := byOffset[offset]; repeated || itsID != id {
			flush()
		}
		if id, byOffset[offset] = itsID, segment.from(headerBytes); len(byOffset) > maxPieces {
			r.job.fail(ErrTooComplex)
		}
	}
	flush()
}

// cleanGIFBlocks cleans XMP that is cut into a GIF's blocks, as some encoders write it. The standard has it in one piece.
func cleanGIFBlocks(r region) {
	const label = "\x21\xff\x0bXMP DataXMP"
	for at := range r.find(label) {
		rest := r.from(at + int64(len(label)))
		if !rest.has(1, "<") {
			continue
		}
		var all pieces
		for size := bigEndian(rest.read(0, 1)); size > 0; size = bigEndian(rest.read(0, 1)) {
			if all, rest = append(all, rest.part(1, size)), rest.from(1+size); len(all) > maxPieces {
				r.job.fail(ErrTooComplex)
			}
		}
		cleanXMP(all.joined(r.job))
	}
}

// xmp reads XML a byte at a time. encoding/xml would hold a whole value in memory, and one may be a picture.
type xmp struct {
	region
	text *bufio.Reader
	// next is the byte at the offset at, or 0 once the text has ended.
	next byte
	at   int64
}

const (
	spaces       = " \t\r\n"
	maxNameBytes = 128
)

func newXMP(r region) *xmp {
	x := &xmp{region: r, text: bufio.NewReader(&reader{r}), next: ' ', at: -1}
	x.advance()
	return x
}

// advance ends the text at a byte that XML cannot hold, so that XMP which was cut short does not run on into the pixels.
func (x *xmp) advance() {
	if x.next == 0 {
		return
	}
	x.next, _ = x.text.ReadByte() // 0 at the end
	if x.next == 0xff || x.next < ' ' && strings.IndexByte(spaces, x.next) < 0 {
		x.next = 0
	}
	x.at++
}

func (x *xmp) skipPast(end byte) {
	for x.next != 0 && x.next != end {
		x.advance()
	}
	x.advance()
}

func (x *xmp) name() string {
	var name []byte
	for ; x.next != 0 && strings.IndexByte(spaces+`=/<>"'`, x.next) < 0; x.advance() {
		if len(name) < maxNameBytes {
			name = append(name, x.next)
		}
	}
	return string(name)
}

// blankFrom blanks what has been read since an offset.
func (x *xmp) blankFrom(start int64) { x.part(start, x.at-start).fill(' ') }

// isPosition counts the copy of the picture that Google's cameras keep in XMP, since it has Exif of its own.
func (x *xmp) isPosition(name string) bool {
	prefix, local, _ := strings.Cut(name, ":")
	return x.job.spend(0) && prefix != "xmlns" && (namesPosition(local) || name == "GImage:Data")
}

// clean reads to the end of the root element, and returns how far that is.
func (x *xmp) clean(root string) int64 {
	var start, depth int64 // of the position's element that is being read, if depth is over 0
	for x.skipPast('<'); x.next != 0; x.skipPast('<') {
		tag := x.at - 1
		switch x.next {
		case '?', '!':
			x.skipPast('>')
		case '/':
			x.advance()
			name := x.name()
			x.skipPast('>')
			if depth == 1 || depth > 0 && name == root {
				x.blankFrom(start)
			}
			if depth = max(depth-1, 0); name == root {
				return x.at
			}
		default:
			if name := x.name(); depth == 0 && !x.isPosition(name) {
				x.cleanAttributes()
				continue
			}
			if depth == 0 {
				start = tag
			}
			if empty := x.cleanAttributes(); !empty {
				depth++
			} else if depth == 0 {
				x.blankFrom(start)
			}
		}
	}
	if depth > 0 {
		x.blankFrom(start)
	}
	return x.at
}

// cleanAttributes reads the rest of a start tag, and reports whether the tag also ends its element.
func (x *xmp) cleanAttributes() (empty bool) {
	for x.next != 0 && x.next != '>' {
		start := x.at
		name := x.name()
		if name == "" {
			empty = x.next == '/'
			x.advance()
			continue
		}
		for strings.IndexByte(spaces+"=", x.next) >= 0 {
			x.advance()
		}
		if quote := x.next; quote == '"' || quote == '\'' {
			x.advance()
			x.skipPast(quote)
		}
		if x.isPosition(name) {
			x.blankFrom(start)
		}
	}
	x.advance()
	return empty
}
