package picture

import (
	"image"
	"io"

	"github.com/bep/imagemeta"
)

// orientation is how stored pixels are moved to be shown: flipped first, and then transposed.
type orientation struct{ flipX, flipY, transpose bool }

// orientations are by their number in Exif.
var orientations = map[uint16]orientation{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {transpose: true},
	6: {flipY: true, transpose: true},
	7: {flipX: true, flipY: true, transpose: true},
	8: {flipX: true, transpose: true},
}

// orientationOf takes a picture whose Exif is absent or damaged as upright.
func orientationOf(file io.ReadSeeker, format imagemeta.ImageFormat) (found orientation) {
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: file, ImageFormat: format, Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			number, _ := tag.Value.(uint16)
			found = orientations[number]
			return imagemeta.ErrStopWalking
		},
	})
	return found
}

func (o orientation) size(stored image.Point) image.Point {
	if o.transpose {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

func (o orientation) apply(stored *image.RGBA) *image.RGBA {
	size := stored.Rect.Size()
	shown := image.NewRGBA(image.Rectangle{Max: o.size(size)})
	for y := range size.Y {
		for x := range size.X {
			to := image.Pt(x, y)
			if o.flipX {
				to.X = size.X - 1 - x
			}
			if o.flipY {
				to.Y = size.Y - 1 - y
			}
			to = o.size(to)
			shown.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return shown
}
