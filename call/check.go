package call

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of calls. Their records are the facts. A line that names a call which
// has ended or is gone is merely free.
func (*Service) Rules() check.Rules { return check.Rules{Reconcile: reconcile} }

func reconcile(s timeline.Source, key timeline.Key, value []byte) (found []check.Finding) {
	if !strings.HasPrefix(key.Partition.Owner().Name(), recordPrefix) || key.Row != recordKey(0).Row {
		return nil
	}
	r := timeline.DecodeJSON[record](s, value)
	if !r.isLive() {
		return nil
	}
	holds := func(key timeline.Key, what, whose string) {
		if !recordOf(s, idAt(s, key)).isLive() {
			mend := func(tx *timeline.Tx) { tx.Put(key, codec.Encode(r.ID)) }
			found = append(found, check.Found(key.Partition.Owner(), mend, "%s %q is free during the call %s", what, whose, r.ID)...)
		}
	}
	holds(currentKey(r.Conv), "the chat", r.Conv)
	for _, user := range r.users() {
		if !r.Dialling && !account.IsErased(s, user) {
			holds(lineKey(user), "the line of", user)
		}
	}
	return found
}
