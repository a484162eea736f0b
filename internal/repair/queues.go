package repair

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

// queueRules must hold before anything is delivered.
func queueRules() check.Rules {
	return check.Rules{Reconcile: func(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
		fault, mend := timeline.Overrun(s, key, value)
		if mend == nil {
			return nil
		}
		return check.Found(key.Partition.Owner(), mend, "%s", fault)
	}}
}
