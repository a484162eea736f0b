package moderation

import (
	"math/big"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// All reports are one timeline. A lookup leads from each one's ID to its seq, and each state has a bitmap
// of its seqs, so that listing the open ones never passes over the closed.

var owner = timeline.NewOwner("reports")

const open, closed = "open", "closed"

// report is the stored event.
type report struct {
	Reporter string `json:"reporter"`
	Reason   string `json:"reason"`
	State    string `json:"state"`
	target
	// Author wrote the Content, which is gone once the report is closed.
	Author  string     `json:"author"`
	Content api.Custom `json:"content"`
	// Filter filed it, if it has no Reporter.
	Filter        string `json:"filter,omitzero"`
	unknownFields codec.Rest
}

var reportKind = timeline.Kind[report]{
	Name: "reports", Author: func(e timeline.Event[report]) string { return e.Value.Reporter },
	Layout: &timeline.Layout[report]{Encode: codec.Encode[report], Decode: codec.Decode[report]},
}

func reports() timeline.Timeline[report] { return reportKind.Of(owner) }

func seqKey(id timeline.ID) timeline.Key { return owner.Lookup("id/" + id.String()) }

func findReport(s timeline.Source, id timeline.ID) (timeline.Event[report], error) {
	if seq := codec.Decode[uint64](s.Get(seqKey(id))); seq != 0 {
		if e := reports().Event(s, seq); !e.Empty {
			return e, nil
		}
	}
	return timeline.Event[report]{}, problem.NotFound.Errorf("no report has the ID %s", id)
}

// blockSeqs is how many reports one row of a bitmap stands for. A row with none in its state is deleted.
const blockSeqs = 4096

func bitmapOf(state string) timeline.Partition { return owner.Part("state/" + state) }

func blockKey(state string, seq uint64) timeline.Key {
	return bitmapOf(state).Key(timeline.ID(seq / blockSeqs).Row())
}

func isListed(s timeline.Source, state string, seq uint64) bool {
	return new(big.Int).SetBytes(s.Get(blockKey(state, seq))).Bit(int(seq%blockSeqs)) == 1
}

// listUnder puts a report in one state's bitmap, and takes it out of the other's.
func listUnder(tx *timeline.Tx, current string, seq uint64) {
	for _, state := range []string{open, closed} {
		if isListed(tx, state, seq) == (state == current) {
			continue
		}
		key, bit := blockKey(state, seq), int(seq%blockSeqs)
		block := new(big.Int).SetBytes(tx.Get(key))
		block.SetBit(block, bit, 1-block.Bit(bit))
		if block.Sign() == 0 {
			tx.Delete(key)
		} else {
			tx.Put(key, block.Bytes())
		}
	}
}

// seqsIn returns the newest n reports of a state that are before a seq.
func seqsIn(s timeline.Source, state string, before uint64, n int) (seqs []uint64) {
	blocks := timeline.Range{Partition: bitmapOf(state), Until: blockKey(state, before+blockSeqs).Row, Reverse: true, Limit: n + 1}
	for _, row := range s.Scan(blocks) {
		first, block := new(big.Int).SetBytes([]byte(row.Row)).Uint64()*blockSeqs, new(big.Int).SetBytes(row.Value)
		for i := block.BitLen() - 1; i >= 0 && len(seqs) < n; i-- {
			if seq := first + uint64(i); block.Bit(i) == 1 && seq < before {
				seqs = append(seqs, seq)
			}
		}
	}
	return seqs
}

// Rules returns what imserver check knows of reports.
func (s *Service) Rules() check.Rules { return check.Rules{Reconcile: reconcile} }

func reconcile(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if key.Partition.Owner() != owner {
		return nil
	}
	e, isReport := reportKind.EventAt(s, key, value)
	if !isReport || e.Empty {
		return nil
	}
	listed := isListed(s, open, e.Seq) == (e.Value.State == open) && isListed(s, closed, e.Seq) == (e.Value.State == closed)
	if listed && s.Get(seqKey(e.ID)) != nil {
		return nil
	}
	return check.Found(owner, func(tx *timeline.Tx) { index(tx, e) }, "the lists of reports are wrong about %s", e.ID)
}

func index(tx *timeline.Tx, e timeline.Event[report]) {
	tx.Put(seqKey(e.ID), codec.Encode(e.Seq))
	listUnder(tx, e.Value.State, e.Seq)
}
