package journal

import (
	"slices"
	"testing"

	"github.com/imserver/imserver/timeline"
)

func stageOf(all [][]timeline.Write, key timeline.Key) int {
	return slices.IndexFunc(all, func(stage []timeline.Write) bool {
		return slices.ContainsFunc(stage, func(w timeline.Write) bool { return w.Key == key })
	})
}

func TestAHomeWaitsOnlyForWhatItMayPointAt(t *testing.T) {
	const owner = timeline.Owner("00owner")
	log := timeline.RawTimeline{Owner: owner, Name: "log"}
	for _, c := range []struct {
		name              string
		beside            timeline.Key
		replicated, waits bool
	}{
		{"an event in the home", log.EventKey(1), false, false},
		{"an event in the home, replicated", log.EventKey(1), true, true},
		{"an event in a later bucket", log.EventKey(5000), false, true},
		{"a lookup", owner.Lookup("id"), true, false},
		{"another owner's partition", timeline.Owner("00other").Part("p").Key("row"), true, false},
	} {
		all := stages([]timeline.Write{{Key: log.HeadKey(), Value: []byte{}}, {Key: c.beside, Value: []byte{}}}, c.replicated)
		if waits := stageOf(all, log.HeadKey()) > stageOf(all, c.beside); waits != c.waits {
			t.Errorf("beside %s, the head waits: %t", c.name, waits)
		}
	}
}

func TestALandingIsReadableOnlyAfterWhatItRefersTo(t *testing.T) {
	const user = timeline.Owner("01user")
	chat, news := timeline.RawTimeline{Owner: "00chat", Name: "log"}, timeline.RawTimeline{Owner: user, Name: "sync"}
	for _, seq := range []uint64{1, 5000} {
		for _, replicated := range []bool{false, true} {
			writes := []timeline.Write{
				{Key: user.Key("by another command")}, {Key: user.Part("list").Key("entry"), Last: true},
				{Key: news.HeadKey(), Last: true}, {Key: news.EventKey(seq), Last: true}, {Key: chat.HeadKey()}, {Key: chat.EventKey(seq)},
			}
			for i := range writes {
				writes[i].Value = []byte{}
			}
			entry, _ := encodeEntry(writes)
			all := stages(timeline.ReadWrites(entry), replicated) // as a replay would have them
			at := func(key timeline.Key) int { return stageOf(all, key) }
			if at(news.HeadKey()) <= at(chat.HeadKey()) || at(writes[1].Key) <= at(chat.HeadKey()) ||
				at(news.HeadKey()) < at(news.EventKey(seq)) || at(writes[0].Key) != at(news.HeadKey()) {
				t.Errorf("seq %d, replicated %t: %v", seq, replicated, all)
			}
		}
	}
}
