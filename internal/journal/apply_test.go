package journal

import (
	"slices"
	"testing"

	"github.com/imserver/imserver/internal/core"
)

func stageOf(all [][]core.Write, key core.Key) int {
	return slices.IndexFunc(all, func(stage []core.Write) bool {
		return slices.ContainsFunc(stage, func(w core.Write) bool { return w.Key == key })
	})
}

func TestAHomeWaitsOnlyForWhatItMayPointAt(t *testing.T) {
	const owner = core.Owner("00owner")
	log := core.Timeline{Owner: owner, Name: "log"}
	for _, c := range []struct {
		name              string
		beside            core.Key
		replicated, waits bool
	}{
		{"an event in the home", log.EventKey(1), false, false},
		{"an event in the home, replicated", log.EventKey(1), true, true},
		{"an event in a later bucket", log.EventKey(5000), false, true},
		{"a lookup", owner.Lookup("id"), true, false},
		{"another owner's partition", core.Owner("00other").Part("p").Key("row"), true, false},
	} {
		all := stages([]core.Write{{Key: log.HeadKey(), Value: []byte{}}, {Key: c.beside, Value: []byte{}}}, c.replicated)
		if waits := stageOf(all, log.HeadKey()) > stageOf(all, c.beside); waits != c.waits {
			t.Errorf("beside %s, the head waits: %t", c.name, waits)
		}
	}
}

func TestALandingIsReadableOnlyAfterWhatItRefersTo(t *testing.T) {
	const user = core.Owner("01user")
	chat, news := core.Timeline{Owner: "00chat", Name: "log"}, core.Timeline{Owner: user, Name: "sync"}
	for _, seq := range []uint64{1, 5000} {
		for _, replicated := range []bool{false, true} {
			writes := []core.Write{
				{Key: user.Key("by another command")}, {Key: user.Part("list").Key("entry"), Last: true},
				{Key: news.HeadKey(), Last: true}, {Key: news.EventKey(seq), Last: true}, {Key: chat.HeadKey()}, {Key: chat.EventKey(seq)},
			}
			for i := range writes {
				writes[i].Value = []byte{}
			}
			entry, _ := encodeEntry(writes)
			all := stages(core.ReadWrites(entry), replicated) // as a replay would have them
			at := func(key core.Key) int { return stageOf(all, key) }
			if at(news.HeadKey()) <= at(chat.HeadKey()) || at(writes[1].Key) <= at(chat.HeadKey()) ||
				at(news.HeadKey()) < at(news.EventKey(seq)) || at(writes[0].Key) != at(news.HeadKey()) {
				t.Errorf("seq %d, replicated %t: %v", seq, replicated, all)
			}
		}
	}
}
