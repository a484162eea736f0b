// Package location removes from a picture or a video the position at which it was taken.
//
// Bytes are overwritten where they lie, so a file keeps its size, its offsets and its encoded pixels.
// Exif, XMP and movies are found by their signatures, and not by walking what contains them, because
// they nest in many ways: a JPEG may be followed by a second one and a video, a raw file has previews,
// and a video has a cover. Nothing is written until the structure behind a signature names a position,
// so pixels that happen to spell a signature are safe.
package location

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// File is changed in place.
type File interface {
	io.ReaderAt
	io.WriterAt
}

// ErrTooComplex is for a file whose metadata would take far more work than any camera's. It may still have its position.
var ErrTooComplex = errors.New("the file's metadata is too complex")

var (
	// pictureStarts are those of JPEG, PNG, GIF, TIFF with the raw formats built on it, and Fujifilm's raw format.
	pictureStarts = slices.Concat([]string{"\xff\xd8\xff", pngStart, "GIF87a", "GIF89a", "FUJIFILMCCD-RAW"}, tiffStarts, rareTIFFStarts)
	// firstBoxes are those of MP4, HEIC and AVIF, and of QuickTime files that are older than ftyp.
	firstBoxes = []string{"ftyp", "moov", "mdat", "wide", "free", "skip", "pnot"}
	// positionWords are in the names that XMP, PNG and movies give to the parts of a position. The misspelling is DJI's.
	positionWords = []string{"gps", "latitude", "longitude", "longtitude", "altitude", "location", "coordinates"}
)

func namesPosition(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(positionWords, func(word string) bool { return strings.Contains(name, word) })
}

// Begins reports whether a file that starts with these bytes is of a kind that Remove is for.
// Any other must be left alone: it may be an archive, which a change to a picture in it would damage.
func Begins(start []byte) bool {
	has := func(at int, text string) bool { return len(start) >= at && bytes.HasPrefix(start[at:], []byte(text)) }
	return slices.ContainsFunc(pictureStarts, func(text string) bool { return has(0, text) }) ||
		slices.ContainsFunc(firstBoxes, func(name string) bool { return has(4, name) && start[0] < '\t' }) || // a box's size, and not text
		has(0, "RIFF") && has(8, "WEBP")
}

// Remove blanks each position in a file. Damage is no error: what can still be read is cleaned.
func Remove(file File, size int64) error {
	whole := region{file: file, size: size, job: newJob(size)}
	if whole.has(0, pngStart) {
		cleanPNG(whole)
	} else {
		clean(whole)
	}
	return whole.job.err
}

// clean blanks the positions in all that is stored uncompressed in r.
func clean(r region) {
	cleanExif(r)
	// XMP in pieces comes first, since a property that spans two pieces cannot be read in either.
	cleanExtendedXMP(r)
	cleanGIFBlocks(r)
	cleanXMP(r)
	cleanMovies(r)
}
