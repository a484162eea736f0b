package bleve

import (
	"encoding/binary"

	"github.com/blevesearch/bleve/v2/document"
	index "github.com/blevesearch/bleve_index_api"
	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/search/words"
)

const termsField, scopeField = "terms", "scope"

// A document's ID is its key, keyEnd, and then all that a search sorts and filters by. Scorch compresses
// fields but reads an ID in place, which is many times faster.
const (
	keyEnd    = "\x00"
	tailBytes = 4 * 8
)

// tail is the end of an ID.
type tail struct {
	scope, seq uint64
	sortKey    words.SortKey
}

func scopeNumber(scope string) uint64 { return xxhash.Sum64String(scope) }

func scopeTerm(scope uint64) []byte { return binary.BigEndian.AppendUint64(nil, scope) }

func idOf(d words.Document) string {
	id := append(make([]byte, 0, len(d.Key)+len(keyEnd)+tailBytes), d.Key+keyEnd...)
	for _, n := range []uint64{scopeNumber(d.Scope), d.Seq, uint64(d.SortKey.Time), uint64(d.SortKey.Tie)} {
		id = binary.BigEndian.AppendUint64(id, n)
	}
	return string(id)
}

func parseID(id []byte) (key []byte, _ tail) {
	start := len(id) - tailBytes
	number := func(i int) uint64 { return binary.BigEndian.Uint64(id[start+8*i:]) }
	return id[:start-len(keyEnd)], tail{number(0), number(1), words.SortKey{Time: int64(number(2)), Tie: int64(number(3))}}
}

func newDocument(d words.Document) *document.Document {
	doc := document.NewDocument(idOf(d))
	doc.AddField(newField(termsField, d.Terms...))
	doc.AddField(newField(scopeField, string(scopeTerm(scopeNumber(d.Scope)))))
	return doc
}

// field is a text field that is analysed already.
type field struct {
	*document.TextField
	terms index.TokenFrequencies
}

func newField(name string, terms ...string) field {
	f := field{document.NewTextFieldWithIndexingOptions(name, nil, nil, index.IndexField|index.SkipFreqNorm), make(index.TokenFrequencies, len(terms))}
	uncounted := &index.TokenFreq{}
	for _, term := range terms {
		f.terms[term] = uncounted
	}
	return f
}

func (field) Analyze()                                           {}
func (f field) AnalyzedLength() int                              { return len(f.terms) }
func (f field) AnalyzedTokenFrequencies() index.TokenFrequencies { return f.terms }
