package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
)

const (
	readTimeout           = 5 * time.Second
	writeTimeout          = time.Minute
	maxDownloads          = 16
	cacheBytes, cacheLife = 64 << 20, time.Hour
)

var (
	errAway    = problem.Unavailable.Errorf("this history is in the archive, which cannot be read now")
	errUnset   = problem.Unavailable.Errorf("this history is in an archive, and --archive does not say where that is")
	errDamaged = errors.New("its checksum does not match")
)

// events are an object's rows, by seq. Stored, they are one Zstandard frame of each seq and row in turn.
type events map[uint64][]byte

var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderConcurrency(1))
	})
	expander = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil) })
)

func (all events) pack() ([]byte, error) {
	var plain codec.Writer
	for _, seq := range slices.Sorted(maps.Keys(all)) {
		plain = plain.Uint(seq).Bytes(all[seq])
	}
	encoder, err := compressor()
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(plain, nil), nil
}

func unpack(packed []byte) (events, error) {
	decoder, err := expander()
	if err != nil {
		return nil, err
	}
	plain, err := decoder.DecodeAll(packed, nil)
	all := events{}
	for r := codec.Reader(plain); len(r) > 0; {
		seq := r.Uint()
		all[seq] = r.Bytes()
	}
	return all, err
}

// objects reads and writes objects, and keeps those that were read lately.
type objects struct {
	blobs     Blobs
	lock      *lock.Lock // nil for a tool, which only reads
	flights   singleflight.Group
	downloads *semaphore.Weighted
	cache     *recent.Map[events] // by the object's name
}

func newObjects(blobs Blobs) *objects {
	return &objects{blobs: blobs, downloads: semaphore.NewWeighted(maxDownloads), cache: recent.Sized(cacheLife, cacheBytes, events.size)}
}

// size is about what the events take in memory.
func (all events) size() (bytes int) {
	for _, row := range all {
		bytes += len(row) + 48
	}
	return bytes
}

// get returns an object's events, which the caller must not change. A writer does not wait for them.
func (o *objects) get(ctx context.Context, st stubHeader) (events, error) {
	if o.blobs == nil {
		return nil, errUnset
	}
	found, _ := o.cache.Get(st.object)
	err := timeline.Defer(ctx, st.object, found != nil, func(ctx context.Context) error {
		_, err := o.fetch(ctx, st)
		return err
	})
	if err != nil || found != nil {
		return found, err
	}
	return o.fetch(ctx, st)
}

// fetch shares one download among all who ask meanwhile.
func (o *objects) fetch(ctx context.Context, st stubHeader) (events, error) {
	flight := o.flights.DoChan(st.object, func() (any, error) {
		all, err := o.download(context.WithoutCancel(ctx), st)
		if err == nil {
			o.cache.Add(st.object, all)
		}
		return all, err
	})
	waiting, cancel := context.WithTimeout(ctx, readTimeout) // a disk that hangs heeds no context
	defer cancel()
	select {
	case result := <-flight:
		if result.Err != nil {
			return nil, fmt.Errorf("%w: object %s: %w", errAway, st.object, result.Err)
		}
		return result.Val.(events), nil
	case <-waiting.Done():
		return nil, fmt.Errorf("%w: object %s: %w", errAway, st.object, waiting.Err())
	}
}

func (o *objects) download(ctx context.Context, st stubHeader) (events, error) {
	packed, err := o.read(ctx, st.object)
	if err != nil {
		return nil, err
	}
	if xxhash.Sum64(packed) != st.sum {
		return nil, errDamaged
	}
	return unpack(packed)
}

func (o *objects) read(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := o.downloads.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer o.downloads.Release(1)
	content, err := o.blobs.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func isLost(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) }

// put writes an object and reads it back.
func (o *objects) put(ctx context.Context, name string, all events) (stubHeader, error) {
	packed, err := all.pack()
	if err != nil {
		return stubHeader{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := o.lock.Check(ctx); err != nil { // or the holder would sweep the object away
		return stubHeader{}, err
	}
	if _, err := o.blobs.Put(ctx, name, bytes.NewReader(packed)); err != nil {
		return stubHeader{}, err
	}
	written := stubHeader{object: name, sum: xxhash.Sum64(packed), count: uint64(len(all))}
	again, err := o.download(ctx, written)
	if err == nil && !maps.EqualFunc(again, all, bytes.Equal) {
		err = errDamaged
	}
	return written, err
}

func (o *objects) remove(ctx context.Context, name string) error {
	o.cache.Remove(name)
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := o.lock.Check(ctx); err != nil {
		return err
	}
	return o.blobs.Remove(ctx, name)
}
