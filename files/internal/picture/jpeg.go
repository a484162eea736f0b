package picture

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"io"
	"iter"
	"slices"
)

// The markers of a JPEG's segments.
const (
	baselineFrame    = 0xc0
	progressiveFrame = 0xc2
	startOfScan      = 0xda
	app2             = 0xe2
)

// profileLabel starts each segment of a colour profile. The segment's number and their count follow it.
const profileLabel = "ICC_PROFILE\x00"

// segments yields the marker and the body of each segment before a JPEG's pixels.
func segments(file io.Reader) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		r := bufio.NewReader(file)
		for {
			header, err := r.Peek(4)
			if err != nil {
				return
			}
			marker, size := header[1], int(binary.BigEndian.Uint16(header[2:]))
			if hasBody := header[0] == 0xff && marker != 0 && marker != 0xff && (marker < 0xd0 || marker > 0xd9); !hasBody {
				_, _ = r.Discard(1) // it has been peeked at
				continue
			}
			segment := make([]byte, 2+max(size, 2))
			if _, err := io.ReadFull(r, segment); err != nil || marker == startOfScan || !yield(marker, segment[4:]) {
				return
			}
		}
	}
}

// jpegMemory goes by the frame's header, since the memory for a pixel is anything from 1 byte to 24.
func jpegMemory(file io.Reader, c image.Config) int64 {
	pixels := int64(c.Width) * int64(c.Height)
	for marker, frame := range segments(file) {
		if marker < baselineFrame || marker > progressiveFrame || len(frame) < 9 {
			continue
		}
		// Each component has an ID, its samples across and down a block, and a table.
		var samples, most int64 = 0, 1
		for component := range slices.Chunk(frame[6:len(frame)/3*3], 3) {
			inBlock := int64(component[1]>>4) * int64(component[1]&0xf)
			samples, most = samples+inBlock, max(most, inBlock)
		}
		memory := pixels * samples / most
		if marker == progressiveFrame {
			memory *= 5 // it keeps 4 bytes of coefficient for each sample
		}
		if c.ColorModel != color.YCbCrModel && c.ColorModel != color.GrayModel {
			memory += 4 * pixels // it converts them all
		}
		return memory
	}
	return 24 * pixels
}

func jpegProfile(file io.Reader) (profile []byte) {
	for marker, body := range segments(file) {
		if part, labelled := bytes.CutPrefix(body, []byte(profileLabel)); marker == app2 && labelled && len(part) > 2 {
			if profile = append(profile, part[2:]...); len(profile) > maxProfileBytes {
				break
			}
		}
	}
	return profile
}

func withJPEGProfile(file, profile []byte) []byte {
	body := slices.Concat([]byte(profileLabel+"\x01\x01"), profile)
	return slices.Concat(file[:2], binary.BigEndian.AppendUint16([]byte{0xff, app2}, uint16(2+len(body))), body, file[2:])
}
