package timeline

import "slices"

const (
	// MaxPageBytes is the size past which a page takes no further item.
	MaxPageBytes = 1 << 20
	// maxScanned bounds the candidates that one page looks at, however few of them it keeps.
	maxScanned = 2000
	// pageChunk and fillChunk bound what a page reads beyond its limits.
	pageChunk, fillChunk = 100, 64
)

// filling is a page that is being made from candidates, some of which its reader is not shown.
type filling[Item any] struct {
	limit          int
	items          []Item
	scanned, bytes int
	full           bool // it has turned a candidate away, so another page follows
}

// wanted is how many candidates to read next. One past the page's end tells whether another page follows.
// As many again as have been left out keeps a long run of hidden ones to a few reads.
func (f *filling[Item]) wanted() int {
	room, leftOut := f.limit-len(f.items), f.scanned-len(f.items)
	return min(room+1+leftOut, pageChunk)
}

// fill makes items of candidates until the page is full, and returns how many candidates it passed.
func fill[Candidate, Item any](s Source, f *filling[Item], candidates []Candidate, item func(Candidate) (Item, int)) (passed int) {
	type sized struct {
		item  Item
		bytes int
	}
	for i, made := range Map(s, candidates, func(c Candidate) (made sized) { made.item, made.bytes = item(c); return made }) {
		shown, noRoom := made.bytes > 0, len(f.items) == f.limit || f.bytes >= MaxPageBytes
		if shown && noRoom || f.scanned == maxScanned {
			f.full = true
			return i
		}
		if shown {
			f.items = append(f.items, made.item)
		}
		f.scanned, f.bytes = f.scanned+1, f.bytes+made.bytes
	}
	return len(candidates)
}

// Fill is [Paginate] for candidates that are at hand: it makes their items until the page has its bytes,
// and returns how many candidates it passed.
func Fill[Candidate, Item any](s Source, candidates []Candidate, item func(Candidate) (Item, int)) (items []Item, passed int) {
	page := filling[Item]{limit: len(candidates)}
	for some := range slices.Chunk(candidates, fillChunk) {
		fill(s, &page, some, item)
		if page.full {
			break
		}
	}
	return page.items, page.scanned
}
