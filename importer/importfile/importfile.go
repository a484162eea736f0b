// Package importfile reads JSON Lines in the order in which they must be imported, sorting them on disk.
package importfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/lanrat/extsort"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/storage/scratch"
	"github.com/imserver/imserver/timeline/codec"
)

// Together these bound the memory of a sort. A longer line waits in a file of its own.
const (
	linesPerChunk  = 16 << 10
	maxSortedBytes = 1 << 10
)

// entry is a line as it is sorted.
type entry struct {
	kind      Kind
	chain     string
	createdAt api.Time
	number    int64
	text      string
	// offset and length place a long line in the scratch file.
	offset, length int64
}

// compare puts unreadable lines first, then users, then groups, and then the rest by time. Equals keep the file's order.
func compare(a, b entry) int {
	return cmp.Or(cmp.Compare(min(a.kind, Message), min(b.kind, Message)), cmp.Compare(a.createdAt, b.createdAt), cmp.Compare(a.number, b.number))
}

// compareByChain is compare within each chain, after all of the users.
func compareByChain(a, b entry) int {
	return cmp.Or(cmp.Compare(min(a.kind, Group), min(b.kind, Group)), cmp.Compare(a.chain, b.chain), compare(a, b))
}

// File is all of some lines.
type File struct {
	// Lines counts those that are not blank, and Unreadable those of that kind.
	Lines, Unreadable int

	long   *scratch.File
	sorted <-chan entry
	failed <-chan error
	stop   context.CancelFunc
}

// Sort reads to the end of UTF-8, or of UTF-16 with a byte order mark. The caller must Close the result.
func Sort(ctx context.Context, from io.Reader) (*File, error) { return sortBy(ctx, from, compare) }

// SortByChain is Sort that keeps each chain's lines together.
func SortByChain(ctx context.Context, from io.Reader) (*File, error) {
	return sortBy(ctx, from, compareByChain)
}

func sortBy(ctx context.Context, from io.Reader, compare func(a, b entry) int) (*File, error) {
	long, err := scratch.New()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	f, unsorted := &File{long: long, stop: stop}, make(chan entry, 256)
	sorter, sorted, failed := extsort.Generic(unsorted,
		func(stored []byte) (entry, error) { return codec.Decode[entry](stored), nil },
		func(e entry) ([]byte, error) { return codec.Encode(e), nil },
		compare, &extsort.Config{ChunkSize: linesPerChunk, SortedChanBuffSize: 1024, TempFilesDir: os.TempDir()})
	f.sorted, f.failed = sorted, failed
	chunked := make(chan struct{})
	go func() {
		defer close(chunked)
		sorter.Sort(ctx)
	}()
	err = f.read(api.Text(from), func(e entry) error {
		select {
		case unsorted <- e:
			return nil
		case <-chunked: // so early only after a failure
			return cmp.Or(<-failed, context.Canceled)
		}
	})
	close(unsorted)
	<-chunked
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) read(text io.Reader, add func(entry) error) error {
	lines := bufio.NewReaderSize(text, api.MaxJSONBytes+len("\r\n"))
	for number := int64(1); ; number++ {
		line, end := lines.ReadSlice('\n')
		line = bytes.TrimSpace(line)
		blank := len(line) == 0
		for errors.Is(end, bufio.ErrBufferFull) {
			line, blank = nil, false
			_, end = lines.ReadSlice('\n')
		}
		if end != nil && !errors.Is(end, io.EOF) {
			return end
		}
		if !blank {
			e, err := f.entryOf(number, line)
			if err == nil {
				err = add(e)
			}
			if err != nil {
				return err
			}
			f.Lines++
		}
		if end != nil {
			return nil
		}
	}
}

func (f *File) entryOf(number int64, line []byte) (entry, error) {
	e, unreadable := glance(line)
	e.number = number
	if unreadable != nil {
		f.Unreadable++
	}
	if len(line) <= maxSortedBytes {
		e.text = string(line)
		return e, nil
	}
	added, err := f.long.Append(bytes.NewReader(line))
	_, e.offset, e.length = added.Outer()
	return e, err
}

// Each shows the lines in order. It may be called once.
func (f *File) Each(visit func(Line) error) error {
	order := 0
	for e := range f.sorted {
		order++
		line := Line{Number: int(e.number), Order: order, Kind: e.kind, Chain: e.chain}
		if e.text != "" {
			line.Text = []byte(e.text)
		} else if e.length > 0 {
			line.Text = make([]byte, e.length)
			if _, err := f.long.ReadAt(line.Text, e.offset); err != nil {
				return err
			}
		}
		if err := visit(line); err != nil {
			return err
		}
	}
	return <-f.failed
}

// Close frees the disk that the sort took.
func (f *File) Close() {
	f.stop()
	for range f.sorted { // until the merge has stopped
	}
	f.long.Discard()
}
