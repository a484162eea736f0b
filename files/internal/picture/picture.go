// Package picture measures JPEG, PNG, GIF, WebP, HEIC and AVIF files, and makes thumbnails of the first four.
package picture

import (
	"bytes"
	"context"
	"image"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"regexp"
	"time"

	"github.com/bep/imagemeta"
	"golang.org/x/image/draw"
	"golang.org/x/image/webp"
	"golang.org/x/sync/semaphore"
)

const (
	// maxMemory is for all the pictures that are being decoded.
	maxMemory = 256 << 20
	// maxPictureMemory is for one, and leaves room for another user's photo. One that needs more gets no thumbnail.
	maxPictureMemory = 192 << 20
	// maxProfileBytes is the largest colour profile that a thumbnail keeps. It fits one segment of a JPEG.
	maxProfileBytes = 65_000
	// side is a thumbnail's longer side, at most.
	side     = 400
	quality  = 80
	patience = 10 * time.Second
)

type format struct {
	measure func(io.Reader) (image.Config, error)
	// memory is about how many bytes decode takes.
	memory func(io.Reader, image.Config) int64
	// decode is given a way to read the file from its start.
	decode  func(open func() io.ReadSeeker) (image.Image, error)
	profile func(io.Reader) []byte
	// exif is zero if browsers heed no orientation in it, as for a WebP.
	exif imagemeta.ImageFormat
}

var formats = map[string]format{
	"image/jpeg": {jpeg.DecodeConfig, jpegMemory, readOnce(jpeg.Decode), jpegProfile, imagemeta.JPEG},
	"image/png":  {png.DecodeConfig, pngMemory, readOnce(png.Decode), pngProfile, imagemeta.PNG},
	"image/webp": {measure: webp.DecodeConfig, memory: perPixel(8), decode: decodeWebP, profile: webpProfile},
	"image/gif":  {measure: gif.DecodeConfig, memory: perPixel(2), decode: readOnce(gif.Decode), profile: func(io.Reader) []byte { return nil }},
}

func perPixel(bytes int64) func(io.Reader, image.Config) int64 {
	return func(_ io.Reader, c image.Config) int64 { return bytes * int64(c.Width) * int64(c.Height) }
}

func readOnce(decode func(io.Reader) (image.Image, error)) func(func() io.ReadSeeker) (image.Image, error) {
	return func(open func() io.ReadSeeker) (image.Image, error) { return decode(open()) }
}

// heifStart matches HEIC and AVIF by their brands. There is no decoder for them, so they are only measured.
var heifStart = regexp.MustCompile(`(?s)^\x00\x00\x00.ftyp(hei[cxms]|hev[cx]|mif1|msf1|avi[fs])`)

// Begins reports whether a file that starts with these bytes may be a picture.
func Begins(start []byte) bool {
	_, known := formats[http.DetectContentType(start)]
	return known || heifStart.Match(start)
}

// Picture is what is learnt of a file, as it is shown: the right way up. It is zero for one that is no picture.
type Picture struct {
	Width, Height int
	// Thumbnail is nil if the picture is too large, is damaged or took too long.
	Thumbnail     []byte
	ThumbnailMIME string
}

// Examiner bounds the memory that pictures take together. They get it in the order that they ask.
type Examiner struct{ memory *semaphore.Weighted }

// NewExaminer returns an idle examiner.
func NewExaminer() *Examiner { return &Examiner{semaphore.NewWeighted(maxMemory)} }

// Examine never fails: a file that it cannot read is only a file.
func (e *Examiner) Examine(ctx context.Context, file *io.SectionReader) Picture {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	fromStart := func() io.ReadSeeker { return impatient{ctx, io.NewSectionReader(file, 0, file.Size())} }
	start, _ := io.ReadAll(io.LimitReader(fromStart(), 512))
	if heifStart.Match(start) {
		found, _ := imagemeta.Decode(imagemeta.Options{R: fromStart(), ImageFormat: imagemeta.HEIF, Sources: imagemeta.CONFIG}) // a damaged one has no size
		return Picture{Width: found.ImageConfig.Width, Height: found.ImageConfig.Height}
	}
	f, known := formats[http.DetectContentType(start)]
	if !known {
		return Picture{}
	}
	stored, err := f.measure(fromStart())
	if err != nil || stored.Width <= 0 || stored.Height <= 0 {
		return Picture{}
	}
	turn := orientationOf(fromStart(), f.exif)
	shown := turn.size(image.Pt(stored.Width, stored.Height))
	p := Picture{Width: shown.X, Height: shown.Y}
	if int64(stored.Width)*int64(stored.Height) > maxMemory { // and so no product below overflows
		return p
	}
	memory := f.memory(fromStart(), stored)
	if memory > maxPictureMemory {
		return p
	}
	memory += shrinkMemory(image.Pt(stored.Width, stored.Height))
	if e.memory.Acquire(ctx, memory) != nil {
		return p
	}
	defer e.memory.Release(memory)
	if whole, err := f.decode(fromStart); err == nil {
		canvas := image.Rect(0, 0, stored.Width, stored.Height) // which an animation's first frame need not fill
		p.Thumbnail, p.ThumbnailMIME = encode(turn.apply(shrink(whole, canvas)), f.profile(fromStart()))
	}
	return p
}

// impatient ends a decoding that goes on for too long, as one of a JPEG with thousands of scans would.
type impatient struct {
	ctx context.Context
	io.ReadSeeker
}

func (r impatient) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.ReadSeeker.Read(p)
}

// shrink samples first and then averages, since averaging all of a large picture takes seconds.
func shrink(whole image.Image, canvas image.Rectangle) *image.RGBA {
	sampled := image.NewRGBA(fitted(canvas.Size(), 3*side))
	draw.ApproxBiLinear.Scale(sampled, sampled.Rect, whole, canvas, draw.Src, nil)
	small := image.NewRGBA(fitted(canvas.Size(), side))
	draw.BiLinear.Scale(small, small.Rect, sampled, sampled.Rect, draw.Src, nil)
	return small
}

// shrinkMemory is what shrink takes: the sampled picture, and four floats a pixel between the two passes of averaging.
func shrinkMemory(size image.Point) int64 {
	sampled, small := fitted(size, 3*side), fitted(size, side)
	return int64(sampled.Dy() * (4*sampled.Dx() + 32*small.Dx()))
}

func fitted(size image.Point, limit int) image.Rectangle {
	longer := max(size.X, size.Y, limit)
	scale := func(length int) int { return max(int((int64(length)*int64(limit)+int64(longer/2))/int64(longer)), 1) }
	return image.Rect(0, 0, scale(size.X), scale(size.Y))
}

// readProfile returns enough of a colour profile to tell whether it is too large.
func readProfile(r io.Reader) []byte {
	profile, err := io.ReadAll(io.LimitReader(r, maxProfileBytes+1))
	if err != nil {
		return nil
	}
	return profile
}

// encode keeps transparency and the colour profile, and nothing else of the file's own: no place, camera or time.
func encode(small *image.RGBA, profile []byte) (content []byte, mime string) {
	var encoded bytes.Buffer // so neither encoder can fail
	mime, withProfile := "image/jpeg", withJPEGProfile
	if small.Opaque() {
		_ = jpeg.Encode(&encoded, small, &jpeg.Options{Quality: quality})
	} else {
		mime, withProfile = "image/png", withPNGProfile
		_ = png.Encode(&encoded, small)
	}
	// A thumbnail is RGB, so a profile for grey or CMYK does not describe it.
	const spaceAt = 16
	if len(profile) < spaceAt || len(profile) > maxProfileBytes || !bytes.HasPrefix(profile[spaceAt:], []byte("RGB ")) {
		return encoded.Bytes(), mime
	}
	return withProfile(encoded.Bytes(), profile), mime
}
