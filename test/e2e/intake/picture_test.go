package intake

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/internal/backup"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// marked is white, with its top left quarter black.
func marked(width, height int) *image.Gray {
	m := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(m, m.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(m, image.Rect(0, 0, width/2, height/2), image.Black, image.Point{}, draw.Src)
	return m
}

// Encoding into a buffer cannot fail.

func asPNG(m image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, m)
	return file.Bytes()
}

func asGIF(m image.Image) []byte {
	var file bytes.Buffer
	_ = gif.Encode(&file, m, nil)
	return file.Bytes()
}

func exif(orientation byte) []byte {
	return []byte{'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, orientation, 0, 0, 0, 0, 0, 0}
}

func asJPEG(m image.Image, orientation byte) []byte {
	var file bytes.Buffer
	_ = jpeg.Encode(&file, m, nil)
	segment := slices.Concat([]byte("Exif\x00\x00"), exif(orientation))
	return slices.Concat(file.Bytes()[:2], []byte{0xff, 0xe1, 0, byte(2 + len(segment))}, segment, file.Bytes()[2:])
}

func pngChunk(kind string, data []byte) []byte {
	named := slices.Concat([]byte(kind), data)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), named...), crc32.ChecksumIEEE(named))
}

const pngHeaderEnd = 33

// whiteWebP is lossless. Each of its five codes has one symbol, so its pixels take no bits.
func whiteWebP(width, height int, orientation byte) []byte {
	var stream []byte
	written := 0
	write := func(value, bits int) {
		for i := range bits {
			if written%8 == 0 {
				stream = append(stream, 0)
			}
			stream[written/8] |= byte(value>>i&1) << (written % 8)
			written++
		}
	}
	write(0x2f, 8)
	write(width-1, 14)
	write(height-1, 14)
	write(0, 7)
	for _, symbol := range []int{255, 255, 255, 255, 0} {
		write(0b101|symbol<<3, 11)
	}
	chunk := func(kind string, data []byte) []byte {
		return slices.Concat(binary.LittleEndian.AppendUint32([]byte(kind), uint32(len(data))), data, make([]byte, len(data)%2))
	}
	canvas := []byte{0x08, 0, 0, 0, byte(width - 1), byte((width - 1) >> 8), 0, byte(height - 1), byte((height - 1) >> 8), 0}
	return chunk("RIFF", slices.Concat([]byte("WEBP"), chunk("VP8X", canvas), chunk("VP8L", stream), chunk("EXIF", exif(orientation))))
}

func thumbnailOf(t *testing.T, s *Server, file Value) image.Image {
	t.Helper()
	response, content := s.Bearer("").Raw(http.MethodGet, file.At("thumbnail").Str(), nil)
	small, format, err := image.Decode(bytes.NewReader(content))
	if err != nil || response.Header.Get("Content-Type") != "image/"+format {
		t.Fatalf("the thumbnail of %s is a %s served as %s: %v", file, format, response.Header.Get("Content-Type"), err)
	}
	return small
}

func TestAPictureHasItsSizeAndAThumbnailTheRightWayUp(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, wide := s.User("ann"), marked(80, 40)
	turnedPNG := slices.Insert(asPNG(wide), pngHeaderEnd, pngChunk("eXIf", exif(6))...)
	for _, c := range []struct {
		name        string
		file        []byte
		size, small image.Point
		dark        string
	}{
		{"large", asPNG(marked(1600, 8)), image.Pt(1600, 8), image.Pt(400, 2), "top left"},
		{"GIF", asGIF(wide), image.Pt(80, 40), image.Pt(80, 40), "top left"},
		{"PNG 6", turnedPNG, image.Pt(40, 80), image.Pt(40, 80), "top right"},
		{"WebP 1", whiteWebP(80, 40, 1), image.Pt(80, 40), image.Pt(80, 40), ""},
		{"WebP 8, which Chromium does not turn", whiteWebP(80, 40, 8), image.Pt(80, 40), image.Pt(80, 40), ""},
		{"JPEG 1", asJPEG(wide, 1), image.Pt(80, 40), image.Pt(80, 40), "top left"},
		{"JPEG 2", asJPEG(wide, 2), image.Pt(80, 40), image.Pt(80, 40), "top right"},
		{"JPEG 3", asJPEG(wide, 3), image.Pt(80, 40), image.Pt(80, 40), "bottom right"},
		{"JPEG 4", asJPEG(wide, 4), image.Pt(80, 40), image.Pt(80, 40), "bottom left"},
		{"JPEG 5", asJPEG(wide, 5), image.Pt(40, 80), image.Pt(40, 80), "top left"},
		{"JPEG 6", asJPEG(wide, 6), image.Pt(40, 80), image.Pt(40, 80), "top right"},
		{"JPEG 7", asJPEG(wide, 7), image.Pt(40, 80), image.Pt(40, 80), "bottom right"},
		{"JPEG 8", asJPEG(wide, 8), image.Pt(40, 80), image.Pt(40, 80), "bottom left"},
		{"JPEG 99", asJPEG(wide, 99), image.Pt(80, 40), image.Pt(80, 40), "top left"},
	} {
		file := ann.Post("/v1/files", c.file)
		size, small := image.Pt(file.At("width").Int(), file.At("height").Int()), thumbnailOf(t, s, file)
		w, h, dark := small.Bounds().Dx(), small.Bounds().Dy(), ""
		for corner, at := range map[string]image.Point{"top left": {0, 0}, "top right": {w - 1, 0}, "bottom left": {0, h - 1}, "bottom right": {w - 1, h - 1}} {
			if color.GrayModel.Convert(small.At(at.X, at.Y)).(color.Gray).Y < 128 {
				dark += corner
			}
		}
		if size != c.size || image.Pt(w, h) != c.small || dark != c.dark {
			t.Errorf("%s is %v, and its thumbnail %dx%d and dark at the %q", c.name, size, w, h, dark)
		}
		if _, content := ann.Raw(http.MethodGet, file.At("url").Str(), nil); !bytes.Equal(content, c.file) {
			t.Errorf("%s came back changed", c.name)
		}
	}
	if _, _, _, alpha := thumbnailOf(t, s, ann.Post("/v1/files", asPNG(image.NewNRGBA(wide.Rect)))).At(1, 1).RGBA(); alpha != 0 {
		t.Error("a thumbnail lost its transparency")
	}
}

func TestWhatCannotBeShrunkIsStillAFile(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, whole := s.User("ann"), asPNG(marked(80, 40))
	Expect(t, ann.Post("/v1/files", whiteWebP(16000, 16000, 1)), M{"width": 16000, "height": 16000, "thumbnail": nil})
	Expect(t, ann.Post("/v1/files", whole[:len(whole)-30]), M{"width": 80, "thumbnail": nil})
	Expect(t, ann.Post("/v1/files", whole[:12]), M{"size": 12, "width": nil, "thumbnail": nil})
	text := ann.Post("/v1/files", "no picture")
	Expect(t, text, M{"width": nil, "thumbnail": nil})
	ann.Fails("not_found", http.MethodGet, text.At("url").Str()+"/thumbnail", nil)
	ann.Fails("invalid", http.MethodPost, "/v1/messages", M{"to": "ann", "attachments": []M{{"url": text.At("url"), "thumbnail": "javascript:alert(1)"}}})
}

func TestAThumbnailIsBackedUpAndDeletedWithItsFile(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.Files = t.TempDir() })
	ann := s.User("ann")
	file := ann.Post("/v1/files", asPNG(marked(8, 8)))
	_, archive := s.Admin().Raw(http.MethodGet, "/v1/admin/backup", nil)
	contents, err := backup.Read(bytes.NewReader(archive), backup.Sink{})
	testenv.Must(t, err)
	if contents.Files != 2 || contents.UploadsLeftOut != 0 {
		t.Errorf("the backup holds %+v", contents)
	}
	ann.Do(http.MethodDelete, file.At("url").Str(), nil)
	if status := statusOf(s, file.At("thumbnail").Str()); status != http.StatusNotFound || blobsOf(s) != 0 {
		t.Errorf("the thumbnail answers %d, and %d blobs are left", status, blobsOf(s))
	}
}

func TestAnUploadLosesItsPositionUnlessItIsTheOriginal(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann := s.User("ann")
	stored := func(query string, content []byte) (Value, []byte) {
		file := ann.Post("/v1/files"+query, content)
		_, served := ann.Raw(http.MethodGet, file.At("url").Str(), nil)
		Expect(t, file, M{"size": len(served)})
		return file, served
	}
	const place = "SECRET" // what each sample has for its position
	for _, name := range []string{"sample.jpg", "sample.png", "sample.webp", "sample.gif", "sample.tiff", "sample.heic", "sample-all.mov"} {
		taken, err := os.ReadFile("../../../files/internal/location/testdata/" + name)
		testenv.Must(t, err)
		file, served := stored("?name=notes.txt", taken)
		if !bytes.Contains(taken, []byte(place)) || bytes.Contains(served, []byte(place)) || len(served) != len(taken) {
			t.Errorf("%s kept its position, or changed its size", name)
		}
		if name == "sample.jpg" {
			thumbnailOf(t, s, file)
		}
		if _, served := stored("?original=true", taken); !bytes.Equal(served, taken) {
			t.Errorf("the original of %s came back changed", name)
		}
		archive := append([]byte("PK\x03\x04"), taken...)
		if _, served := stored("", archive); !bytes.Equal(served, archive) {
			t.Errorf("an archive of %s came back changed", name)
		}
	}
	endless := []byte(strings.Repeat("II*\x00\x08\x00\x00\x00\xff\xff", 20_000))
	ann.Fails("invalid", http.MethodPost, "/v1/files", endless)
	stored("?original=true", endless)
	ann.Fails("invalid", http.MethodPost, "/v1/files?original=perhaps", "text")
}
