package conversation

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
)

// inCommand runs a function as a command on a fresh store.
func inCommand(t *testing.T, run func(*timeline.Tx)) {
	storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))(run)
}

func TestStampWritesWhatEncodingWould(t *testing.T) {
	inCommand(t, func(tx *timeline.Tx) {
		for _, clientID := range []string{"", "\"\n张"} {
			d := draft{Actor: membership.Actor{Conv: conv.Between(`a"\`, "张"), User: `a"\`}, ClientID: clientID, Content: jsontext.Value(`{"text":"x","reply_to":1}`)}
			m := d.stamp(tx, d.Conv.Messages().Next(tx), api.TimeOf(tx.Now()), 0).Value
			if encoded := timeline.EncodeJSON(tx, parseMessage(tx, m)); string(encoded) != string(m.JSON) {
				t.Errorf("stamped %s, encoded %s", m.JSON, encoded)
			}
		}
	})
}
