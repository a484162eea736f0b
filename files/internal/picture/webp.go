package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/draw"
	"io"
	"slices"

	"golang.org/x/image/riff"
	"golang.org/x/image/webp"
)

// webpChunk returns the first chunk of a name, or nil.
func webpChunk(file io.Reader, name string) (_ io.Reader, size uint32) {
	_, chunks, err := riff.NewReader(file)
	for err == nil {
		var found riff.FourCC
		var chunk io.Reader
		if found, size, chunk, err = chunks.Next(); err == nil && string(found[:]) == name {
			return chunk, size
		}
	}
	return nil, 0
}

func webpProfile(file io.Reader) []byte {
	if chunk, _ := webpChunk(file, "ICCP"); chunk != nil {
		return readProfile(chunk)
	}
	return nil
}

// decodeWebP returns an animation's first frame.
func decodeWebP(open func() io.ReadSeeker) (image.Image, error) {
	frame, size := webpChunk(open(), "ANMF")
	if frame == nil {
		return decodeStill(open())
	}
	// A frame has 3 bytes each of x, y, width, height and duration, 1 of flags, and then the chunks of a still picture.
	var header [16 + 4]byte
	if _, err := io.ReadFull(frame, header[:]); err != nil {
		return nil, err
	}
	number := func(at int) int { return int(binary.LittleEndian.Uint32(header[at:]) & 0xffffff) }
	corner := image.Pt(2*number(0), 2*number(3))
	area := image.Rectangle{corner, corner.Add(image.Pt(number(6)+1, number(9)+1))}
	canvas, err := webp.DecodeConfig(open())
	if err != nil || !area.In(image.Rect(0, 0, canvas.Width, canvas.Height)) {
		return nil, errors.Join(err, errors.New("a frame lies outside its canvas"))
	}
	var flags byte
	if firstChunk := string(header[16:]); firstChunk == "ALPH" {
		flags = 1 << 4
	}
	extended := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00"), []byte{flags, 0, 0, 0}, header[6:12])
	start := slices.Concat(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(extended))+size-16), extended, header[16:])
	still, err := decodeStill(io.MultiReader(bytes.NewReader(start), frame))
	if err != nil || corner == (image.Point{}) {
		return still, err
	}
	placed := image.NewRGBA(area)
	draw.Draw(placed, area, still, image.Point{}, draw.Src)
	return placed, nil
}

// decodeStill widens a lossy picture's samples. They run from 16 to 235, or to 240 for colour, where
// image.YCbCr takes them to run from 0 to 255.
func decodeStill(file io.Reader) (image.Image, error) {
	whole, err := webp.Decode(file)
	lossy, isLossy := whole.(*image.YCbCr)
	if withAlpha, ok := whole.(*image.NYCbCrA); ok {
		lossy, isLossy = &withAlpha.YCbCr, true
	}
	if err == nil && isLossy {
		widen(lossy.Y, 16, 0, 219)
		widen(lossy.Cb, 128, 128, 224)
		widen(lossy.Cr, 128, 128, 224)
	}
	return whole, err
}

// widen scales samples so that steps of them become 255, and the sample from becomes to.
func widen(samples []byte, from, to, steps float64) {
	var wide [256]byte
	for narrow := range wide {
		wide[narrow] = byte(min(max((float64(narrow)-from)*255/steps+to+0.5, 0), 255))
	}
	for i, narrow := range samples {
		samples[i] = wide[narrow]
	}
}
