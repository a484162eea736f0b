package location

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"io"
	"slices"
	"strings"
)

const (
	pngStart = "\x89PNG\r\n\x1a\n"
	// maxTextBytes is the most encoded metadata that is decoded, in memory. A longer text is dropped unread.
	maxTextBytes = 2 << 20
	// zlibCost is the work of setting up a compressor or its reverse.
	zlibCost = 256 << 10

	xmpKeyword = "XML:com.adobe.xmp"
	// profileKeyword starts the keywords under which ImageMagick and GIMP keep Exif and XMP, in hexadecimal.
	profileKeyword = "Raw profile type "
)

// cleanPNG goes chunk by chunk, since each has a checksum and some are compressed.
func cleanPNG(r region) {
	r = r.from(int64(len(pngStart)))
	for header := r.read(0, 8); len(header) == 8; header = r.read(0, 8) {
		size, name := bigEndian(header[:4]), string(header[4:])
		if name == "IEND" {
			break
		}
		chunk, writes := r.part(4, 4+size), r.job.writes // the name and the data, which the checksum covers
		switch name {
		case "IDAT", "fdAT", "fcTL":
		case "tEXt", "zTXt", "iTXt":
			if !cleanText(name, chunk.from(4)) {
				chunk.fill(0)
				chunk.write(0, []byte("frEe")) // by the case of its letters, a private chunk that readers skip
			}
		default:
			clean(chunk.from(4))
		}
		if r.job.writes != writes {
			checksum := crc32.NewIEEE()
			_, _ = io.Copy(checksum, &reader{chunk}) // the job has any error
			r.write(8+size, binary.BigEndian.AppendUint32(nil, checksum.Sum32()))
		}
		r = r.from(12 + size)
	}
	clean(r)
}

// cleanText cleans the data of a text chunk, and reports whether the chunk may stay.
func cleanText(name string, data region) (stays bool) {
	keyword, text, compressed := parseText(name, data)
	profile := strings.HasPrefix(keyword, profileKeyword)
	switch {
	case namesPosition(keyword): // such as exif:GPSLatitude
		return false
	case keyword == profileKeyword+"icc", keyword == profileKeyword+"icm":
		return true
	case !profile && !compressed:
		cleanXMP(text)
		return true
	case !profile && keyword != xmpKeyword:
		return true
	}
	decoded, ok := decodeText(text, compressed)
	if !ok {
		return false
	}
	writes := data.job.writes
	if !profile {
		cleanXMP(decoded.region(data.job))
	} else if !cleanProfile(decoded, data.job) {
		return false
	}
	if data.job.writes == writes {
		return true
	}
	if compressed {
		data.job.spend(zlibCost + 16*int64(len(decoded)))
		decoded = deflate(decoded)
	}
	text.fill(0) // a compressed text marks its own end
	text.write(0, decoded)
	return int64(len(decoded)) <= text.size
}

func parseText(name string, data region) (keyword string, text region, compressed bool) {
	const maxHeaderBytes = 1024
	header := string(data.read(0, maxHeaderBytes))
	keyword, rest, _ := strings.Cut(header, "\x00")
	switch {
	case name == "zTXt" && len(rest) >= 1:
		compressed, rest = true, rest[1:]
	case name == "iTXt" && len(rest) >= 2:
		compressed = rest[0] != 0
		fields := strings.SplitN(rest[2:], "\x00", 3) // the language, the keyword in it, and the text
		rest = fields[len(fields)-1]
	}
	return keyword, data.from(int64(len(header) - len(rest))), compressed
}

func decodeText(text region, compressed bool) (_ memory, ok bool) {
	var source io.Reader = &reader{text}
	if compressed {
		text.job.spend(zlibCost)
		inflated, err := zlib.NewReader(source)
		if err != nil {
			return nil, false
		}
		source = inflated
	}
	decoded, err := io.ReadAll(io.LimitReader(source, maxTextBytes+1))
	return decoded, text.job.spend(int64(len(decoded))) && err == nil && len(decoded) <= maxTextBytes
}

func deflate(text []byte) []byte {
	var deflated bytes.Buffer // so no write can fail
	w, _ := zlib.NewWriterLevel(&deflated, zlib.BestCompression)
	_, _ = w.Write(text)
	_ = w.Close()
	return deflated.Bytes()
}

// cleanProfile cleans an empty line, a line with a name, one with a length, and then lines of hexadecimal digits.
func cleanProfile(text []byte, j *job) (ok bool) {
	lines := bytes.SplitN(text, []byte("\n"), 4)
	digits := lines[len(lines)-1]
	isBreak := func(b byte) bool { return b <= ' ' }
	profile, err := hex.AppendDecode(nil, slices.DeleteFunc(slices.Clone(digits), isBreak))
	if err != nil {
		return false
	}
	clean(memory(profile).region(j))
	cleaned := hex.AppendEncode(nil, profile)
	for i, b := range digits {
		if !isBreak(b) {
			digits[i], cleaned = cleaned[0], cleaned[1:]
		}
	}
	return true
}
