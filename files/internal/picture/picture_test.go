package picture

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

func sample(t testing.TB, name string) []byte {
	file, err := os.ReadFile("testdata/" + name)
	testenv.Must(t, err)
	return file
}

func examine(t *testing.T, file []byte) Picture {
	return NewExaminer().Examine(t.Context(), io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file))))
}

func TestALossyWebPKeepsItsColours(t *testing.T) {
	for name, want := range map[string][3]int{"white.webp": {255, 255, 255}, "red.webp": {255, 0, 0}, "animated.webp": {255, 0, 0}} {
		small, _, err := image.Decode(bytes.NewReader(examine(t, sample(t, name)).Thumbnail))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := color.RGBAModel.Convert(small.At(40, 30)).(color.RGBA)
		for i, channel := range []uint8{got.R, got.G, got.B} {
			if off := int(channel) - want[i]; off < -6 || off > 6 {
				t.Errorf("%s is %v, not %v", name, got, want)
			}
		}
	}
}

func TestHEICAndAVIFHaveASize(t *testing.T) {
	for _, name := range []string{"wide.heic", "wide.avif"} {
		if file := sample(t, name); !Begins(file) || examine(t, file).Width != 96 || examine(t, file).Height != 64 {
			t.Errorf("%s is %+v", name, examine(t, file))
		}
	}
}

func TestAThumbnailKeepsAnRGBProfile(t *testing.T) {
	var opaque, clear bytes.Buffer
	testenv.Must(t, jpeg.Encode(&opaque, image.NewRGBA(image.Rect(0, 0, 8, 8)), nil))
	testenv.Must(t, png.Encode(&clear, image.NewRGBA(image.Rect(0, 0, 8, 8))))
	for space, kept := range map[string]bool{"RGB ": true, "CMYK": false} {
		profile := slices.Concat(make([]byte, 16), []byte(space), bytes.Repeat([]byte("P3"), 250))
		body := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00\x20\x00\x00\x00\x5f\x00\x00\x3f\x00\x00"),
			binary.LittleEndian.AppendUint32([]byte("ICCP"), uint32(len(profile))), profile, sample(t, "white.webp")[12:])
		for name, file := range map[string][]byte{
			"JPEG": withJPEGProfile(opaque.Bytes(), profile),
			"PNG":  withPNGProfile(clear.Bytes(), profile),
			"WebP": append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...),
		} {
			found := examine(t, file)
			if _, _, err := image.Decode(bytes.NewReader(found.Thumbnail)); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if got := formats[found.ThumbnailMIME].profile(bytes.NewReader(found.Thumbnail)); bytes.Equal(got, profile) != kept {
				t.Errorf("the thumbnail of a %s for %s has a profile of %d bytes", name, space, len(got))
			}
		}
	}
}

func TestAPhonesLargestJPEGFitsTheMemoryForDecoding(t *testing.T) {
	var small bytes.Buffer
	testenv.Must(t, jpeg.Encode(&small, image.NewRGBA(image.Rect(0, 0, 8, 8)), nil))
	phone := image.Config{ColorModel: color.YCbCrModel, Width: 8000, Height: 6000}
	if got := jpegMemory(bytes.NewReader(small.Bytes()), phone); got != 72_000_000 || got > maxMemory {
		t.Errorf("it counts as %d bytes", got)
	}
	progressive := bytes.Replace(small.Bytes(), []byte{0xff, baselineFrame}, []byte{0xff, progressiveFrame}, 1)
	if got := jpegMemory(bytes.NewReader(progressive), phone); got != 360_000_000 {
		t.Errorf("a progressive one counts as %d bytes", got)
	}
}

func TestTheLargestPictureLeavesRoomForAPhoto(t *testing.T) {
	var small bytes.Buffer
	testenv.Must(t, jpeg.Encode(&small, image.NewRGBA(image.Rect(0, 0, 8, 8)), nil))
	photo := jpegMemory(bytes.NewReader(small.Bytes()), image.Config{ColorModel: color.YCbCrModel, Width: 4032, Height: 3024}) + shrinkMemory(image.Pt(4032, 3024))
	if largest := maxPictureMemory + shrinkMemory(image.Pt(5000, 5000)); largest+photo > maxMemory {
		t.Errorf("they take %d and %d bytes", largest, photo)
	}
}

func TestAPictureThatNeedsMostOfTheMemoryIsNotDecoded(t *testing.T) {
	var small bytes.Buffer
	testenv.Must(t, png.Encode(&small, image.NewNRGBA(image.Rect(0, 0, 8, 8))))
	for _, size := range []image.Point{{7500, 7500}, {40_000_000, 1}} {
		file := bytes.Clone(small.Bytes())
		binary.BigEndian.PutUint32(file[16:], uint32(size.X))
		binary.BigEndian.PutUint32(file[20:], uint32(size.Y))
		binary.BigEndian.PutUint32(file[29:], crc32.ChecksumIEEE(file[12:29]))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		found := examine(t, file)
		runtime.ReadMemStats(&after)
		if took := after.TotalAlloc - before.TotalAlloc; found.Width != size.X || took > 1<<20 {
			t.Errorf("%v is %d wide, and took %d bytes", size, found.Width, took)
		}
	}
}
