package files

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const rowsPerScan = 5000

// Rules returns what imserver check knows of files.
func (s *Service) Rules() check.Rules { return check.Rules{Reconcile: s.reconcile} }

func (s *Service) reconcile(from timeline.Source, key timeline.Key, value []byte) []check.Finding {
	if user, isUser := account.UserOf(key.Partition.Owner()); isUser && key == account.Key(user) {
		return append(checkUsed(from, user), s.checkKnown(from, key, value)...)
	}
	if id, isFile := IDIn(key); isFile && key == recordKey(id) {
		file := timeline.DecodeJSON[record](from, value)
		return append(checkCharged(from, file), s.checkCounts(from, file)...)
	}
	return s.checkKnown(from, key, value)
}

func checkUsed(s timeline.Source, user string) []check.Finding {
	sum := func(s timeline.Source) (bytes int64) {
		for row := range timeline.All(s, sizesOf(user).Prefix("", rowsPerScan)) {
			bytes += codec.Decode[int64](row.Value)
		}
		return bytes
	}
	if sum(s) == usedBy(s, user) {
		return nil
	}
	return check.Found(account.Owner(user), func(tx *timeline.Tx) { setUsed(tx, user, sum(tx)) }, "the total size of the files of %q is wrong", user)
}

func checkCharged(s timeline.Source, file record) []check.Finding {
	if !file.Counted || codec.Decode[int64](s.Get(sizesOf(file.Uploader).Key(file.ID))) == file.Size {
		return nil
	}
	missed := &charge{User: file.Uploader, File: file.ID, Size: file.Size}
	return check.Found(account.Owner(file.Uploader), missed.apply, "the file %s does not count towards the quota of %q", file.ID, file.Uploader)
}

// checkCounts holds a file's totals against its carriers' rows.
func (s *Service) checkCounts(from timeline.Source, file record) []check.Finding {
	count := func(from timeline.Source) (counted record) {
		for row := range timeline.All(from, carriersOf(file.ID).Prefix("", rowsPerScan)) {
			counted.count(row.Value, 1)
		}
		return counted
	}
	if counted := count(from); counted.Carriers == file.Carriers && counted.Reports == file.Reports {
		return nil
	}
	return check.Found(owner(file.ID), func(tx *timeline.Tx) {
		mended, _ := timeline.GetJSON[record](tx, recordKey(file.ID)) // which another mend may have changed
		counted := count(tx)
		mended.Kept = mended.Kept || counted.Carriers < mended.Carriers // something may still carry it unbeknown
		mended.Carriers, mended.Reports = counted.Carriers, counted.Reports
		s.putAndReview(tx, mended)
	}, "the count of what carries the file %s is wrong", file.ID)
}

// checkKnown finds the files that do not know of the carrier in a row, and so could go before it.
func (s *Service) checkKnown(from timeline.Source, key timeline.Key, value []byte) (found []check.Finding) {
	carrier, links := s.carrierAt(from, key, value)
	for _, id := range idsIn(links) {
		file, exists := timeline.GetJSON[record](from, recordKey(id))
		if exists && file.counts(carrier) && file.knowsCarriers(from) && from.Get(carrier.key(id)) == nil {
			mend := func(tx *timeline.Tx) { s.applyCarrierChange(tx, id, carrier, false) }
			found = append(found, check.Found(owner(id), mend, "the file %s does not know that something in %q carries it", id, key.Partition.Owner().Name())...)
		}
	}
	return found
}
