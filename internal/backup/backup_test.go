package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/imserver/imserver/timeline"
)

type listedRows struct {
	timeline.Store
	rows []timeline.Write
}

func (l listedRows) Walk(_ context.Context, _ timeline.Partition, visit func(timeline.Key, []byte) error) error {
	for _, w := range l.rows {
		if err := visit(w.Key, w.Value); err != nil {
			return err
		}
	}
	return nil
}

type held struct {
	rows  []timeline.Write
	files map[string]string
}

func sample() held {
	owner := timeline.NewOwner("user:张三")
	return held{
		[]timeline.Write{{Key: owner.Key("row"), Value: []byte("value")}, {Key: owner.Lookup("empty"), Value: []byte{}}},
		map[string]string{"files/a/b": "an upload"},
	}
}

func pack(t testing.TB, h held) []byte {
	var packed bytes.Buffer
	w, source := NewWriter(&packed), filepath.Join(t.TempDir(), "source")
	err := errors.Join(w.Rows(t.Context(), listedRows{rows: h.rows}, func(timeline.Key) {}), w.File(source, "absent"))
	for name, content := range h.files {
		err = errors.Join(err, os.WriteFile(source, []byte(content), 0o600), w.File(source, name))
	}
	if err := errors.Join(err, w.Finish()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func unpack(packed []byte) (held, error) {
	h := held{files: map[string]string{}}
	_, err := Read(bytes.NewReader(packed), Sink{
		Rows: func(writes []timeline.Write) error { h.rows = append(h.rows, writes...); return nil },
		File: func(path string, content io.Reader) error {
			whole, err := io.ReadAll(content)
			h.files[path] = string(whole)
			return err
		},
	})
	return h, err
}

func expand(t testing.TB, packed []byte) []byte {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	archive, _ := io.ReadAll(r)
	return archive
}

func TestABackupRecordsItsFormat(t *testing.T) {
	archive := tar.NewReader(bytes.NewReader(expand(t, pack(t, sample()))))
	if _, err := archive.Next(); err != nil {
		t.Fatal(err)
	}
	if format, err := io.ReadAll(archive); string(format) != "3" {
		t.Fatalf("got %q, %v", format, err)
	}
}

func compress(archive []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	_, _ = w.Write(archive)
	_ = w.Close()
	return packed.Bytes()
}

func TestABackupOfManyChunksComesBack(t *testing.T) {
	want := sample()
	for _, row := range []string{"a", "b", "c"} {
		want.rows = append(want.rows, timeline.Write{Key: timeline.NewOwner("big").Key(row), Value: bytes.Repeat([]byte(row), chunkBytes*2/3)})
	}
	if got, err := unpack(pack(t, want)); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %d rows and %v, %v", len(got.rows), got.files, err)
	}
}

func TestNoCutAndNoChangedByteGoesUnnoticed(t *testing.T) {
	packed := pack(t, sample())
	for i := range packed {
		if _, err := unpack(packed[:i]); err == nil {
			t.Errorf("a backup cut at byte %d was accepted", i)
		}
		changed := bytes.Clone(packed)
		changed[i] ^= 0x10
		// Some bits, such as gzip's own time stamp, stand for nothing.
		if got, err := unpack(changed); err == nil && !reflect.DeepEqual(got, sample()) {
			t.Errorf("a change to byte %d was accepted", i)
		}
	}
	if _, err := unpack(append(packed, "more"...)); err == nil {
		t.Error("bytes after the end were accepted")
	}
}

func TestAnArchiveThatWasRepackedIsStillChecked(t *testing.T) {
	entry := func(name, content string) []byte {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		_ = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))})
		_, _ = w.Write([]byte(content))
		_ = w.Flush()
		return archive.Bytes()
	}
	for why, archive := range map[string][]byte{
		"checksum does not match": bytes.Replace(expand(t, pack(t, sample())), []byte("an upload"), []byte("an UPLOAD"), 1),
		`format "99"`:             entry(formatEntry, "99"),
		"not an imserver backup":  entry("notes.txt", "1"),
		"unexpected entry":        append(entry(formatEntry, "1"), entry("data/../outside", "")...),
		"a row is malformed":      append(entry(formatEntry, "1"), entry("rows/1", "\x01?\x00\x00")...),
	} {
		if _, err := unpack(compress(archive)); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q", err, why)
		}
	}
}

// FuzzRead changes the archive under its compression, whose own checksum would stop nearly every input.
func FuzzRead(f *testing.F) {
	f.Add(expand(f, pack(f, sample())))
	f.Fuzz(func(t *testing.T, archive []byte) {
		got, err := unpack(compress(archive))
		for path := range got.files {
			if !fs.ValidPath(path) {
				t.Errorf("the path %q leaves the directory", path)
			}
		}
		for _, w := range got.rows {
			if w.Value == nil || w.Key.Partition.Slot() >= timeline.Slots {
				t.Errorf("the row %q cannot be stored", w.Key)
			}
		}
		if err == nil && !reflect.DeepEqual(got, sample()) {
			t.Errorf("accepted other content: %v", got)
		}
	})
}
