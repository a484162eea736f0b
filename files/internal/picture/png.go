package picture

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"io"
	"slices"
)

const (
	pngSignatureBytes = 8
	// pngHeaderEnd is where the chunks after IHDR begin.
	pngHeaderEnd = 33
)

func pngMemory(file io.Reader, c image.Config) int64 {
	memory := 4 * int64(c.Width) * (int64(c.Height) + 2) // the decoder keeps two rows besides
	if c.ColorModel == color.RGBA64Model || c.ColorModel == color.NRGBA64Model || c.ColorModel == color.Gray16Model {
		memory *= 2
	}
	var header [pngHeaderEnd]byte
	const interlaceAt = 28
	if _, err := io.ReadFull(file, header[:]); err != nil || header[interlaceAt] != 0 {
		memory *= 2 // each pass is a picture of its own
	}
	return memory
}

// pngProfile reads the chunk iCCP: a name, a zero, the method of compression, and the compressed profile.
func pngProfile(file io.Reader) []byte {
	r := bufio.NewReader(file)
	for skip := pngSignatureBytes; ; {
		var header struct {
			Size int32
			Name [4]byte
		}
		if _, err := r.Discard(skip); err != nil || binary.Read(r, binary.BigEndian, &header) != nil || string(header.Name[:]) == "IDAT" {
			return nil
		}
		if string(header.Name[:]) == "iCCP" {
			break
		}
		skip = int(header.Size) + crc32.Size
	}
	if _, err := r.ReadSlice(0); err != nil {
		return nil
	}
	_, _ = r.Discard(1) // if the file ends here, zlib says so
	compressed, err := zlib.NewReader(r)
	if err != nil {
		return nil
	}
	return readProfile(compressed)
}

func withPNGProfile(file, profile []byte) []byte {
	chunk := bytes.NewBufferString("iCCPprofile\x00\x00") // so that no write can fail
	compressor := zlib.NewWriter(chunk)
	_, _ = compressor.Write(profile)
	_ = compressor.Close()
	size, sum := binary.BigEndian.AppendUint32(nil, uint32(chunk.Len()-4)), binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(chunk.Bytes()))
	return slices.Concat(file[:pngHeaderEnd], size, chunk.Bytes(), sum, file[pngHeaderEnd:])
}
