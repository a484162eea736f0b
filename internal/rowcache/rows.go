package rowcache

import (
	"github.com/imserver/imserver/timeline"
)

const (
	blockBytes = 64 << 10
	// maxRowBytes counts a row's key too.
	maxRowBytes = 8 << 10
	// rowOverhead is what a row takes outside its block.
	rowOverhead = 64
)

// rows lays rows end to end in blocks, and forgets the oldest block first. Its index has no pointers, so the
// collector passes it over, and a row's key and value are fetched from memory together.
type rows struct {
	index        map[uint64]location // by the key's hash
	blocks       []block
	forgotten    uint32 // how many blocks came before them
	bytes, limit int
}

// A block is only appended to, so a value stays good for whoever holds it.
type block struct {
	data   []byte
	hashes []uint64
}

// location says where the parts of a row start and end. Its block counts from 1, so the zero location is nowhere.
type location struct {
	stamp                 uint64
	block                 uint32
	partition, row, value uint16
	end                   uint16
	exists                bool
}

// at returns the value at a location, unless the location is that of another key with the same hash.
func (r *rows) at(p location, key timeline.Key) (value []byte, found bool) {
	if p.block == 0 {
		return nil, false
	}
	data := r.blocks[p.block-r.forgotten-1].data
	if string(data[p.partition:p.row]) != string(key.Partition) || string(data[p.row:p.value]) != key.Row {
		return nil, false
	}
	if !p.exists {
		return nil, true
	}
	return data[p.value:p.end:p.end], true
}

func (r *rows) keep(hash uint64, key timeline.Key, value []byte, stamp uint64) {
	size := len(key.Partition) + len(key.Row) + len(value)
	if size > maxRowBytes {
		return
	}
	if len(r.blocks) == 0 || len(r.blocks[len(r.blocks)-1].data)+size >= blockBytes {
		r.blocks = append(r.blocks, block{data: make([]byte, 0, blockBytes)})
		r.bytes += blockBytes
	}
	b := &r.blocks[len(r.blocks)-1]
	p := location{stamp: stamp, block: r.forgotten + uint32(len(r.blocks)), partition: uint16(len(b.data)), exists: value != nil}
	b.data = append(b.data, key.Partition...)
	p.row = uint16(len(b.data))
	b.data = append(b.data, key.Row...)
	p.value = uint16(len(b.data))
	b.data = append(b.data, value...)
	p.end = uint16(len(b.data))
	r.index[hash], b.hashes = p, append(b.hashes, hash)
	for r.bytes += rowOverhead; r.bytes > r.limit; {
		r.forgetOldest()
	}
}

func (r *rows) forgetOldest() {
	hashes := r.blocks[0].hashes
	r.blocks[0] = block{}
	r.blocks, r.forgotten = r.blocks[1:], r.forgotten+1
	r.bytes -= blockBytes + rowOverhead*len(hashes)
	for _, hash := range hashes {
		if r.index[hash].block == r.forgotten { // or it was kept again since
			delete(r.index, hash)
		}
	}
}
