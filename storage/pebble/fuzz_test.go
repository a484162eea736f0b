package pebble

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/test/testenv"
)

// A power cut may leave anything in the mark, which must not keep the store from opening.
func FuzzMark(f *testing.F) {
	const sizes = `{"7":4096}`
	f.Add(fmt.Appendf(nil, "%08x %s\n96}\n", crc32.ChecksumIEEE([]byte(sizes)), sizes))
	f.Add([]byte(`0badf00d {"7":40`))
	f.Fuzz(func(t *testing.T, content []byte) {
		s := &Store{fs: vfs.NewMem()}
		file, err := s.fs.Create(s.path(markFile), vfs.WriteCategoryUnspecified)
		testenv.Must(t, err)
		testenv.Must(t, writeLine(file, bytes.Clone(content)))
		testenv.Must(t, file.Close())
		line, _, _ := bytes.Cut(content, []byte("\n"))
		_, rest, _ := bytes.Cut(line, []byte(" "))
		torn := !bytes.HasPrefix(line, fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(rest)))
		if got, err := s.readMark(); torn && (got != nil || err != nil) {
			t.Errorf("the torn mark %q gave %v, %v", content, got, err)
		}
	})
}

func FuzzManifestEdit(f *testing.F) {
	f.Add([]byte("leveldb.BytewiseComparator"), uint64(300))
	f.Add([]byte("\x01\x7fcut short"), uint64(1))
	f.Fuzz(func(t *testing.T, text []byte, log uint64) {
		firstUnflushedLog(text)
		named := append(binary.AppendUvarint([]byte{1}, uint64(len(text))), text...)
		if got := firstUnflushedLog(binary.AppendUvarint(append(named, 2), log)); got != log {
			t.Errorf("log %d came back as %d", log, got)
		}
	})
}
