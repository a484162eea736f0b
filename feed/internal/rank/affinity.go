package rank

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const (
	halfLife = 14 * 24 * time.Hour
	// midWeight is the weight that gives an affinity of one half.
	midWeight = 5
	// maxAuthors is how many authors a reader's record keeps: those of most weight.
	maxAuthors = 100
	// minWeight is as good as none.
	minWeight = 0.01
)

// Weights say how much a reader has lately responded to each author.
type Weights map[string]float64

func weightsKey(reader string) timeline.Key { return account.Owner(reader).Lookup("affinity") }

// GetWeights returns a reader's weights, as they have faded by a time.
func GetWeights(s timeline.Source, reader string, now time.Time) Weights {
	r, weights := codec.Reader(s.Get(weightsKey(reader))), Weights{}
	faded := math.Exp2(-max(now.Sub(time.UnixMilli(int64(r.Uint()))), 0).Seconds() / halfLife.Seconds())
	for range min(r.Uint(), maxAuthors) {
		author := r.Text()
		weights[author] = faded * float64(math.Float32frombits(uint32(r.Uint())))
	}
	return weights
}

// Affinity is from 0 to 1.
func (w Weights) Affinity(author string) float64 { return w[author] / (w[author] + midWeight) }

// AddWeight changes the weight that a reader gives an author.
func AddWeight(tx *timeline.Tx, reader, author string, by float64) {
	weights := GetWeights(tx, reader, tx.Now())
	weights[author] += by
	maps.DeleteFunc(weights, func(_ string, weight float64) bool { return weight < minWeight })
	authors := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	authors = authors[:min(len(authors), maxAuthors)]
	w := codec.New(16 + 24*len(authors)).Uint(uint64(tx.Now().UnixMilli())).Uint(uint64(len(authors)))
	for _, kept := range authors {
		w = w.Text(kept).Uint(uint64(math.Float32bits(float32(weights[kept]))))
	}
	tx.Put(weightsKey(reader), w)
}

// ClearWeights forgets whom a reader has responded to.
func ClearWeights(tx *timeline.Tx, reader string) { tx.Delete(weightsKey(reader)) }
