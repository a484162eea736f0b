package location

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/xml"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	_ "image/gif"
	_ "image/jpeg"
	_ "image/png"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/bep/imagemeta"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// marks are the samples' position as text, as the seconds of an Exif latitude in both byte orders, and as loci has it.
var marks = []string{"SECRET", "48,51.50", "48.8583", "\x00\x02\x4c\x59\x00\x00\x13\x88", "\x59\x4c\x02\x00\x88\x13\x00\x00", "\x00\x30\xdb\xb9"}

func hasPosition(file []byte) bool {
	return slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(file, []byte(mark)) })
}

const packet = `<x:xmpmeta><rdf:RDF><rdf:Description e:GPSLatitude="48,51.50N" tiff:Artist="KEPT"/></rdf:RDF></x:xmpmeta>`

// samples are those of testdata/make.sh, and what is put together from them as phones do.
func samples(t testing.TB) map[string][]byte {
	names, _ := filepath.Glob("testdata/sample*")
	all := map[string][]byte{}
	for _, name := range names {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		all[filepath.Base(name)] = file
	}
	jpeg, movie, gif := all["sample.jpg"], all["sample-all.mp4"], all["sample.gif"]
	all["colour profile"] = slices.Concat(jpeg[:2], []byte("\xff\xe2\x00\x14ICC_PROFILE\x00\x01\x01KEPT"), jpeg[2:])
	all["second picture"] = slices.Concat(jpeg, jpeg)
	all["motion photo"] = slices.Concat(jpeg, []byte("MotionPhoto_Data"), movie, []byte("SEFT"))
	all["motion photo in HEIC"] = slices.Concat(all["sample.heic"], newBox("mpvd", string(movie)))
	all["PNG with a trailer"] = slices.Concat(all["sample.png"], jpeg)
	all["raw file with a preview"] = slices.Concat([]byte("IIU"), all["sample.tiff"][3:], jpeg)
	all["QuickTime without ftyp"] = all["sample-all.mov"][bigEndian(all["sample-all.mov"][:4]):]
	all["box of 64 bits"] = slices.Concat(movie, []byte("\x00\x00\x00\x01udta\x00\x00\x00\x00\x00\x00\x00\x1e"), newBox("\xa9xyz", "SECRET"))
	all["item with its own name"] = slices.Concat(movie, newBox("meta", "\x00\x00\x00\x00"+string(newBox("ilst",
		string(newBox("----", string(newBox("name", "location"))+string(newBox("data", "SECRET"))))+string(newBox("\xa9nam", "KEPT"))))))
	all["Sony's XML"] = slices.Concat(movie, newBox("meta", "\x00\x00\x00\x00"+string(newBox("xml ", `<Group name="ExifGPS">SECRET`))))
	all["Canon's CR3"] = slices.Concat(movie, newBox("CMT4", "II*\x00\x08\x00\x00\x00\x01\x00\x12\x00\x02\x00\x06\x00\x00\x00\x1a\x00\x00\x00\x00\x00\x00\x00SECRET"))
	all["GIF in blocks"] = slices.Concat(gif[:len(gif)-1], []byte("\x21\xff\x0bXMP DataXMP\x5c"+packet[:0x5c]), []byte{byte(len(packet) - 0x5c)}, []byte(packet[0x5c:]+"\x00;"))
	bigTIFF := []byte("II+\x00\x08\x00\x00\x00")
	for _, word := range []uint64{16, 1} {
		bigTIFF = binary.LittleEndian.AppendUint64(bigTIFF, word)
	}
	bigTIFF, _ = binary.Append(bigTIFF, binary.LittleEndian, struct {
		Tag, Type                      uint16
		Count, Offset, Next, GPSLength uint64
		GPSTag, GPSType                uint16
		GPSCount                       uint64
	}{gpsDirectoryTag, 16, 1, 52, 0, 1, 0x12, 2, 7})
	all["BigTIFF"] = append(bigTIFF, "SECRET\x00\x00KEPT"...)
	return all
}

func newBox(name, body string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(8+len(body))), name+body...)
}

func cleaned(t *testing.T, file []byte) []byte {
	t.Helper()
	file = slices.Clone(file)
	if err := Remove(memory(file), int64(len(file))); err != nil {
		t.Fatal(err)
	}
	return file
}

func expectSamePixels(t *testing.T, before, after []byte) {
	t.Helper()
	want, _, err := image.Decode(bytes.NewReader(before))
	if errors.Is(err, image.ErrFormat) {
		return
	}
	if got, _, errAfter := image.Decode(bytes.NewReader(after)); err != nil || errAfter != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("the pixels differ: %v, %v", err, errAfter)
	}
}

func TestThePositionGoesAndTheRestStays(t *testing.T) {
	for name, before := range samples(t) {
		t.Run(name, func(t *testing.T) {
			after := cleaned(t, before)
			if !Begins(before) || !hasPosition(before) || hasPosition(after) {
				t.Errorf("recognised: %t; a position before: %t, and after: %t", Begins(before), hasPosition(before), hasPosition(after))
			}
			if want := bytes.Count(before, []byte("KEPT")); want == 0 || bytes.Count(after, []byte("KEPT")) != want {
				t.Error("a title is lost")
			}
			expectSamePixels(t, before, after)
			if !bytes.Equal(cleaned(t, after), after) {
				t.Error("a file with no position was changed")
			}
		})
	}
}

func TestAMoviesFramesAndBoxesStay(t *testing.T) {
	for name, before := range samples(t) {
		if !strings.HasSuffix(name, ".mp4") && !strings.HasSuffix(name, ".mov") {
			continue
		}
		after, compared := cleaned(t, before), 0
		for b := range boxes(memory(before).region(newJob(0))) {
			start, end := b.whole.start, b.body.start
			if b.name == "mdat" {
				end, compared = end+b.body.size, compared+1
			}
			if !bytes.Equal(before[start:end], after[start:end]) {
				t.Errorf("%s: %s has changed", name, b.name)
			}
		}
		if compared == 0 {
			t.Errorf("%s has no frames", name)
		}
	}
}

func TestExifKeepsItsOrientationAndHasNoGPSTag(t *testing.T) {
	all := samples(t)
	for name, format := range map[string]imagemeta.ImageFormat{"sample.jpg": imagemeta.JPEG, "sample.png": imagemeta.PNG, "sample.tiff": imagemeta.TIFF} {
		tags := map[string]any{}
		_, err := imagemeta.Decode(imagemeta.Options{
			R: bytes.NewReader(cleaned(t, all[name])), ImageFormat: format, Sources: imagemeta.EXIF,
			ShouldHandleTag: func(imagemeta.TagInfo) bool { return true },
			HandleTag:       func(tag imagemeta.TagInfo) error { tags[tag.Tag] = tag.Value; return nil },
		})
		if err != nil || tags["Orientation"] != uint16(6) || strings.Contains(fmt.Sprint(tags), "GPS") {
			t.Errorf("%s has %v: %v", name, tags, err)
		}
	}
}

func TestADamagedOffsetDoesNotReachThePixels(t *testing.T) {
	before := samples(t)["sample.jpg"]
	exif, datum := bytes.Index(before, []byte("MM\x00*")), bytes.Index(before, []byte("\x00\x12\x00\x02\x00\x00\x00\x07"))
	binary.BigEndian.PutUint32(before[datum+8:], uint32(len(before)-50-exif))
	expectSamePixels(t, before, cleaned(t, before))
}

func TestXMPStaysWellFormedInAnyPiecesAndOrder(t *testing.T) {
	const text = `<x:xmpmeta><!-- it's --><rdf:RDF xmlns:location="KEPT"><rdf:Description a:Note="KEPT > GPS" dji:GpsLongtitude = 'SECRET' b:Version="KEPT">` +
		`<e:GPSLatitude>SECRET</e:GPSLatitude><i:LocationShown><rdf:Bag><rdf:li e:GPSAltitude="SECRET"/><rdf:li>SECRET</rdf:li></rdf:Bag></i:LocationShown>` +
		`<e:GPSLongitude rdf:value="SECRET" /><dc:title>KEPT</dc:title><GImage:Data>SECRET</GImage:Data></rdf:Description></rdf:RDF></x:xmpmeta>`
	segment := func(from, to int) []byte {
		body := binary.BigEndian.AppendUint64([]byte("http://ns.adobe.com/xmp/extension/\x00"+strings.Repeat("A", 32)), uint64(len(text))<<32|uint64(from))
		return slices.Concat(binary.BigEndian.AppendUint16([]byte("\xff\xe1"), uint16(2+len(body)+to-from)), body, []byte(text[from:to]))
	}
	for cut := 1; cut < len(text); cut++ {
		second := segment(cut, len(text))
		after := cleaned(t, slices.Concat(second, segment(0, cut)))
		whole := slices.Concat(after[len(after)-cut:], after[len(second)-(len(text)-cut):len(second)])
		if err := xml.Unmarshal(whole, new(struct{})); err != nil || hasPosition(whole) || bytes.Count(whole, []byte("KEPT")) != 4 {
			t.Fatalf("cut at %d, it became %s: %v", cut, whole, err)
		}
	}
}

func TestAPNGsEncodedTexts(t *testing.T) {
	all := samples(t)
	plain, exif := cleaned(t, all["sample.png"]), all["sample.tiff"]
	profile := func(content []byte) string {
		return fmt.Sprintf("\nexif\n%8d\n%x\n%x\n", len(content), content[:36], content[36:])
	}
	blanked := string(cleaned(t, []byte(packet)))
	for _, c := range []struct{ name, header, text, want string }{
		{"iTXt", xmpKeyword + "\x00\x01\x00en\x00\x00", packet, blanked},
		{"zTXt", xmpKeyword + "\x00\x00", packet, blanked},
		{"zTXt", "Raw profile type exif\x00\x00", profile(exif), profile(cleaned(t, exif))},
		{"tEXt", "Raw profile type APP1\x00", profile(exif), profile(cleaned(t, exif))},
		{"tEXt", "exif:GPSLatitude\x00", "48/1", ""},
		{"zTXt", xmpKeyword + "\x00\x00", strings.Repeat(" ", maxTextBytes) + packet, ""},
	} {
		const afterHeader = 33
		data := []byte(c.text)
		if c.name != "tEXt" {
			data = deflate(data)
		}
		named := append([]byte(c.name+c.header), data...)
		chunk := binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(named)-4)), named...), crc32.ChecksumIEEE(named))
		after := cleaned(t, slices.Concat(plain[:afterHeader], chunk, plain[afterHeader:]))
		expectSamePixels(t, plain, after) // which checks each checksum too
		got := after[afterHeader+8+len(c.header):][:len(data)]
		if inflated, err := zlib.NewReader(bytes.NewReader(got)); err == nil {
			got, _ = io.ReadAll(inflated)
		}
		if strings.Trim(string(got), "\x00") != c.want {
			t.Errorf("%s %q became %.200q", c.name, c.header, got)
		}
	}
}

func TestOtherFilesAreNotRecognised(t *testing.T) {
	for _, start := range []string{"", "PK\x03\x04", "%PDF-1.7", "The free text", "RIFF\x00\x00\x00\x00WAVE", packet} {
		if Begins([]byte(start)) {
			t.Errorf("%q is taken for a picture", start)
		}
	}
}

func TestALargeFileTakesLittleMemory(t *testing.T) {
	const size = 50 << 20
	file := slices.Concat([]byte("\xff\xd8\xff<rdf:RDF e:GPSAreaInformation='"), bytes.Repeat([]byte("a"), size/10), []byte("'"), make([]byte, size-size/10), samples(t)["sample-all.mp4"])
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := Remove(memory(file), int64(len(file)))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > 2<<20 || hasPosition(file) {
		t.Errorf("%d bytes were allocated, a position is left: %t, error: %v", allocated, hasPosition(file), err)
	}
}

func TestEndlessMetadataIsRefused(t *testing.T) {
	for _, unit := range []string{"II*\x00\x08\x00\x00\x00\xff\xff", "\x00\x00\x00\x00moov", "\x00\x00\x00\x08udta"} {
		file := append(newBox("ftyp", ""), strings.Repeat(unit, 200_000)...)
		if err := Remove(memory(file), int64(len(file))); !errors.Is(err, ErrTooComplex) {
			t.Errorf("%q gave %v", unit, err)
		}
	}
}

func FuzzLocation(f *testing.F) {
	for _, file := range samples(f) {
		if len(file) < 20_000 {
			f.Add(file)
			f.Add(file[:len(file)/2])
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if err := Remove(memory(slices.Clone(file)), int64(len(file))); err != nil && !errors.Is(err, ErrTooComplex) {
			t.Fatal(err)
		}
	})
}
