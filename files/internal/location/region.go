package location

import (
	"bytes"
	"cmp"
	"io"
	"iter"
	"slices"
)

const (
	// blockBytes is how much of a long stretch of the file is in memory at once.
	blockBytes = 64 << 10
	// Work is counted in bytes read or written, with accessCost more for each call or item, and parseCost more for each byte of text.
	accessCost  = 512
	parseCost   = 2
	baseWork    = 64 << 20
	workPerByte = 24
)

// job is the state of one call of Remove. After its first error, reads return nothing and writes do
// nothing, which ends every loop.
type job struct {
	workLeft int64
	writes   int
	err      error
}

func newJob(size int64) *job { return &job{workLeft: baseWork + workPerByte*size} }

func (j *job) fail(err error) { j.err = cmp.Or(j.err, err) }

// spend reports whether the job may go on to handle this many bytes.
func (j *job) spend(count int64) bool {
	if j.workLeft -= count + accessCost; j.workLeft < 0 {
		j.fail(ErrTooComplex)
	}
	return j.err == nil
}

// region is a part of a file. Its methods cut any offset and length to fit it, so those that the file gives need no check.
type region struct {
	file        File
	start, size int64
	job         *job
}

func (r region) part(at, size int64) region {
	if at < 0 || at > r.size {
		at = r.size
	}
	r.start, r.size = r.start+at, max(min(size, r.size-at), 0)
	return r
}

func (r region) from(at int64) region { return r.part(at, r.size) }

// read returns fewer bytes than asked for if the region ends first.
func (r region) read(at, size int64) []byte {
	return r.readInto(make([]byte, r.part(at, size).size), at)
}

func (r region) readInto(buffer []byte, at int64) []byte {
	r = r.part(at, int64(len(buffer)))
	if r.size == 0 || !r.job.spend(r.size) {
		return nil
	}
	if n, err := r.file.ReadAt(buffer[:r.size], r.start); int64(n) < r.size {
		r.job.fail(err)
		return nil
	}
	return buffer[:r.size]
}

func (r region) has(at int64, text string) bool { return string(r.read(at, int64(len(text)))) == text }

func (r region) write(at int64, data []byte) {
	r = r.part(at, int64(len(data)))
	if r.size > 0 && r.job.spend(r.size) {
		_, err := r.file.WriteAt(data[:r.size], r.start)
		r.job.fail(err)
		r.job.writes++
	}
}

func (r region) fill(with byte) {
	block := bytes.Repeat([]byte{with}, int(min(r.size, blockBytes)))
	for at := int64(0); at < r.size; at += blockBytes {
		r.write(at, block)
	}
}

// blocks yields the whole region in order, each block with its offset and with overlap bytes of the next.
func (r region) blocks(overlap int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		buffer := make([]byte, min(r.size, blockBytes+overlap))
		for at := int64(0); at < r.size && r.job.err == nil; at += blockBytes {
			if !yield(at, r.readInto(buffer, at)) {
				return
			}
		}
	}
}

// find yields the offset of each occurrence of a signature.
func (r region) find(signature string) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for at, block := range r.blocks(int64(len(signature) - 1)) {
			for next := 0; r.job.spend(0); next++ {
				found := bytes.Index(block[next:], []byte(signature))
				if found < 0 {
					break
				}
				if next += found; !yield(at + int64(next)) {
					return
				}
			}
		}
	}
}

// maxPieces is more than a file needs: that many JPEG segments hold 256 MiB.
const maxPieces = 4096

// pieces is a File made of parts of another, end to end.
type pieces []region

// joined returns the pieces as one region.
func (p pieces) joined(j *job) region {
	whole := region{file: p, job: j}
	for _, piece := range p {
		whole.size += piece.size
	}
	return whole
}

func (p pieces) ReadAt(data []byte, at int64) (int, error)  { return p.access(File.ReadAt, data, at) }
func (p pieces) WriteAt(data []byte, at int64) (int, error) { return p.access(File.WriteAt, data, at) }

func (p pieces) access(do func(File, []byte, int64) (int, error), data []byte, at int64) (done int, _ error) {
	p[0].job.spend(int64(len(p)))
	for _, piece := range p {
		if part := piece.part(at, int64(len(data)-done)); part.size > 0 && part.job.spend(0) {
			n, err := do(part.file, data[done:][:part.size], part.start)
			if done += n; int64(n) < part.size {
				return done, err
			}
		}
		at = max(at-piece.size, 0)
	}
	return done, p[0].job.err
}

// memory is a File for metadata that had to be decoded.
type memory []byte

func (m memory) region(j *job) region { return region{file: m, size: int64(len(m)), job: j} }

func (m memory) ReadAt(data []byte, at int64) (int, error)  { return copy(data, m[at:]), nil }
func (m memory) WriteAt(data []byte, at int64) (int, error) { return copy(m[at:], data), nil }

// reader reads a region from start to end.
type reader struct{ rest region }

func (r *reader) Read(buffer []byte) (int, error) {
	n := len(r.rest.readInto(buffer, 0))
	if n == 0 {
		return 0, io.EOF
	}
	r.rest.job.spend(parseCost * int64(n))
	r.rest = r.rest.from(int64(n))
	return n, nil
}

// bigEndian returns the number that up to eight bytes spell, or 0 for none.
func bigEndian(data []byte) (number int64) {
	for _, b := range data {
		number = number<<8 | int64(b)
	}
	return number
}

func littleEndian(data []byte) (number int64) {
	for _, b := range slices.Backward(data) {
		number = number<<8 | int64(b)
	}
	return number
}
