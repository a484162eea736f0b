package account

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// Rules returns what imserver check knows of accounts and the directory.
func Rules() check.Rules { return check.Rules{Reconcile: reconcile} }

func reconcile(s timeline.Source, key timeline.Key, _ []byte) []check.Finding {
	owner := key.Partition.Owner()
	if key.Partition == Directory(owner.Slot()) && s.Get(Key(key.Row)) == nil {
		return check.Lost(owner, func(tx *timeline.Tx) { Create(tx, key.Row) }, "%q lacks the account, with its name and any ban", key.Row)
	}
	user, isUser := UserOf(owner)
	if listing := Directory(owner.Slot()).Key(user); isUser && key == Key(user) && s.Get(listing) == nil {
		return check.Found(owner, func(tx *timeline.Tx) { tx.Put(listing, nil) }, "the directory of users lacks %q", user)
	}
	return nil
}
