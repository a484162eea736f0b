package user

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// The index of users is a sorted set of entries, in a trie whose nodes are partitions.
//
//   - A node is named by a prefix, and holds entries that start with it.
//   - An entry goes to the first node on its path that has room, and never moves. So nothing is ever split,
//     and a reader needs no lock.
//   - A node links to each child by a row, which sorts just before all that the child holds.
//   - An entry may be in two nodes of its path. Readers pass the second, and removal takes both.
//
// An entry is a section, a term and the user. Section 0 has IDs. Section n+1 has the names that share n bytes with
// their user's ID: a search of n bytes or fewer skips it, and so meets nobody twice.
// The directories, in listing.go, have further sections.

const (
	nodeEntries  = 4096
	maxTermBytes = 128
	// sizeRow sorts after every entry and link of a node.
	sizeRow = "\xff"
	link    = ">"
)

var indexOwner = timeline.NewOwner("user-index")

func nodeOf(prefix string) timeline.Partition { return indexOwner.Part("node/" + prefix) }

func sizeKey(prefix string) timeline.Key { return nodeOf(prefix).Key(sizeRow) }

// rootBytes is the length of the first node on an entry's path.
func rootBytes(entry string) int {
	if strings.HasPrefix(entry, scopeSection) {
		return len(scopeRoot("")) + int(entry[1])
	}
	return 1
}

func isRoot(node string) bool { return len(node) == rootBytes(node) }

// linkKey names the row that leads to a node from its parent.
func linkKey(prefix string) timeline.Key { return nodeOf(prefix[:len(prefix)-1]).Key(prefix) }

func termOf(text string) string {
	term := strings.ToLower(strings.ReplaceAll(text, "\x00", " "))
	return term[:min(len(term), maxTermBytes)]
}

func inSection(section int, term string) string { return string([]byte{byte(section)}) + term }

// entryOf ends with a NUL, so that no entry is the start of another.
func entryOf(section int, term, user string) string {
	return inSection(section, term) + "\x00" + user + "\x00"
}

func userOfEntry(entry string) string {
	_, user, _ := strings.Cut(entry[1:], "\x00")
	return strings.TrimSuffix(user, "\x00")
}

// entriesOf returns a user's entry by ID, and then one by name unless the ID starts with the name.
func entriesOf(user, name string) []string {
	id, term := termOf(user), termOf(name)
	shared := 0
	for shared < min(len(id), len(term)) && id[shared] == term[shared] {
		shared++
	}
	if shared == len(term) {
		return []string{entryOf(0, id, user)}
	}
	return []string{entryOf(0, id, user), entryOf(shared+1, term, user)}
}

// descend takes entries down the trie together, so that a level costs one round trip. visit says which go on.
func descend(s timeline.Source, entries []string, alsoEntries bool, visit func(entry, node string) (goesOn bool)) {
	entries = slices.Clone(entries)
	for level := 0; len(entries) > 0 && !s.Failed(); level++ {
		var keys []timeline.Key
		seen := map[string]bool{}
		for _, entry := range entries {
			node := entry[:rootBytes(entry)+level]
			if !seen[node] {
				seen[node], keys = true, append(keys, sizeKey(node))
				if !isRoot(node) {
					keys = append(keys, linkKey(node))
				}
			}
			if alsoEntries {
				keys = append(keys, nodeOf(node).Key(entry))
			}
		}
		s.Prefetch(keys...)
		entries = slices.DeleteFunc(entries, func(entry string) bool {
			node := entry[:rootBytes(entry)+level]
			return !visit(entry, node) || len(node) == len(entry)-1
		})
	}
}

func nodeExists(s timeline.Source, node string) bool {
	return s.Get(sizeKey(node)) != nil && (isRoot(node) || s.Get(linkKey(node)) != nil)
}

func addEntries(tx *timeline.Tx, entries []string) {
	sizes := map[string]uint64{}
	descend(tx, entries, false, func(entry, node string) bool {
		size, known := sizes[node]
		if !known {
			size = codec.Decode[uint64](tx.Get(sizeKey(node)))
			if !isRoot(node) && tx.Get(linkKey(node)) == nil {
				tx.Put(linkKey(node), []byte(link))
			}
		}
		if size >= nodeEntries && len(node) < len(entry)-1 {
			sizes[node] = size
			return true
		}
		sizes[node] = size + 1
		tx.Put(sizeKey(node), codec.Encode(size+1))
		tx.Put(nodeOf(node).Key(entry), nil)
		return false
	})
}

func removeEntries(tx *timeline.Tx, entries []string) {
	descend(tx, entries, true, func(entry, node string) bool {
		if key := nodeOf(node).Key(entry); tx.Get(key) != nil {
			tx.Delete(key)
			tx.Put(sizeKey(node), codec.Encode(max(codec.Decode[uint64](tx.Get(sizeKey(node))), 1)-1))
		}
		return nodeExists(tx, node)
	})
}

func holdsEntry(s timeline.Source, entry string) (held bool) {
	descend(s, []string{entry}, true, func(entry, node string) bool {
		exists := nodeExists(s, node)
		held = exists && s.Get(nodeOf(node).Key(entry)) != nil
		return exists && !held
	})
	return held
}

func missingEntries(s timeline.Source, entries []string) []string {
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return holdsEntry(s, entry) })
}

// indexCursor reads the index in order, for one page.
type indexCursor struct {
	source timeline.Source
	limit  int
	found  []string
	// passed is the last row met. Nothing up to it is left.
	passed string
	links  int
}

// spareLinks is how many nodes a page may find emptied before it ends early.
const spareLinks = 256

// openNode is a node's rows that an indexCursor has yet to meet.
type openNode struct {
	rows []timeline.Row
	rest timeline.Range // whose Limit is 0 once it has no more
}

// through goes on through the entries that start with prefix. It reports whether the page ended before they did.
func (w *indexCursor) through(prefix string) (more bool) {
	within := func(node string) *openNode {
		return &openNode{rest: nodeOf(node).Prefix(prefix, w.limit+1).After(w.passed)}
	}
	// The links to the nodes on the path to the start sort before it, or at it.
	start := max(prefix, w.passed)
	var open []*openNode
	descend(w.source, []string{start + "\x00"}, false, func(_, node string) bool {
		exists := nodeExists(w.source, node)
		if exists {
			open = append(open, within(node))
		}
		return exists
	})
	for {
		open = slices.DeleteFunc(open, func(n *openNode) bool { return !n.fill(w.source) })
		if len(open) == 0 {
			return false
		}
		first := slices.MinFunc(open, func(a, b *openNode) int { return strings.Compare(a.rows[0].Row, b.rows[0].Row) })
		row := first.rows[0]
		first.rows = first.rows[1:]
		switch isLink := string(row.Value) == link; {
		case row.Row == w.passed || row.Row == start:
			continue
		case isLink && w.links == w.limit+spareLinks, !isLink && len(w.found) == w.limit:
			return true
		case isLink:
			open, w.links = append(open, within(row.Row)), w.links+1
		default:
			w.found = append(w.found, row.Row)
		}
		w.passed = row.Row
	}
}

// fill reports whether the node has another row.
func (n *openNode) fill(s timeline.Source) bool {
	if len(n.rows) == 0 && n.rest.Limit > 0 {
		n.rows = s.Scan(n.rest)
		if len(n.rows) < n.rest.Limit {
			n.rest.Limit = 0
		} else {
			n.rest = n.rest.After(n.rows[len(n.rows)-1].Row)
		}
	}
	return len(n.rows) > 0
}

// search returns the next page of the entries of those whose ID or name starts with q: IDs first, and then names.
func search(s timeline.Source, q, after string, limit int) (found []string, passed string, more bool) {
	term, w := termOf(q), indexCursor{source: s, limit: limit, passed: after}
	var roots []timeline.Key
	for section := range len(term) + 1 {
		roots = append(roots, sizeKey(inSection(section, "")))
	}
	s.Prefetch(roots...)
	for section := 0; section <= len(term) && !more; section++ {
		if s.Get(roots[section]) != nil && (after == "" || section >= int(after[0])) {
			more = w.through(inSection(section, term))
		}
	}
	return w.found, w.passed, more
}
