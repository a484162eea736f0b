// Package scratch holds what is too large for memory while one request works on it.
package scratch

import (
	"io"
	"os"
)

// File is a temporary file that not even a crash leaves behind, where the system can remove an open file.
type File struct {
	file *os.File
	size int64
}

// New returns an empty file, which the caller must discard.
func New() (*File, error) {
	file, err := os.CreateTemp("", "imserver-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // if this fails, Discard removes it
	return &File{file: file}, nil
}

// Append copies r to the end of the file, and returns a reader of what it added.
func (f *File) Append(r io.Reader) (*io.SectionReader, error) {
	written, err := io.Copy(f.file, r)
	added := io.NewSectionReader(f.file, f.size, written)
	f.size += written
	return added, err
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// WriteAt overwrites what has been appended.
func (f *File) WriteAt(p []byte, offset int64) (int, error) { return f.file.WriteAt(p, offset) }

// Discard frees the file's space.
func (f *File) Discard() { _, _ = f.file.Close(), os.Remove(f.file.Name()) }
