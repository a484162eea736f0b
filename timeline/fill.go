package timeline

const (
	// MaxPageBytes is the size past which a page takes no further item.
	MaxPageBytes = 1 << 20
	// maxScanned bounds the candidates that one page looks at, however few of them it keeps.
	maxScanned = 2000
	// pageChunk and fillChunk bound what a page reads beyond its limits.
	pageChunk, fillChunk = 100, 64
	// firstChunk is read from a local store before the items' size is known. Further reads cost little there.
	firstChunk = 16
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
func (f *filling[Item]) wanted(s Source) int {
	room, leftOut := f.limit-len(f.items), f.scanned-len(f.items)
	if v, isView := s.(*View); isView && f.scanned == 0 && v.reader.Local() {
		room = min(room, firstChunk)
	} else if f.bytes > 0 { // items like those so far may fill the page's bytes first
		room = min(room, max(MaxPageBytes-f.bytes, 0)/(f.bytes/len(f.items))+1)
	}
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
	for rest := candidates; len(rest) > 0 && !page.full; rest = candidates[page.scanned:] {
		fill(s, &page, rest[:min(len(rest), page.wanted(s), fillChunk)], item)
	}
	return page.items, page.scanned
}
