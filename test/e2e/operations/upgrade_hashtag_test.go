package operations

import (
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestTheUpgradeMovesPostsFromListsThatWereFoldedOtherwise(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	awaitUpgrade(t, s)
	var ids []timeline.ID
	for _, text := range []string{"#Málaga #tea", "#MÁLAGA", "#málaga, deleted"} {
		var id timeline.ID
		err := id.UnmarshalText([]byte(s.User("ann").Post("/v1/posts", M{"feed": "home", "text": text}).At("id").Str()))
		testenv.Must(t, err)
		ids = append(ids, id)
	}
	as(s, "ann").Do("DELETE", "/v1/posts/"+ids[2].String(), nil)
	s.Settle()
	deleteByHand(t, s, func(key timeline.Key) bool {
		return named("passes rebuild")(key) || key.Partition.Owner().Name() == "hashtag:malaga"
	})
	withStore(t, s.Config, func(store timeline.Store) { // as format 2 listed them
		list := timeline.NewOwner("hashtag:málaga")
		for _, id := range ids {
			period := "period/" + (id >> 48).Row()
			write(t, store, timeline.Write{Key: list.Key(period), Value: []byte{}}, timeline.Write{Key: list.Part(period).Key(id.Row()), Value: []byte{}})
		}
	})
	s.Restart()
	awaitUpgrade(t, s)

	first := as(s, "ann").Get("/v1/hashtags/malaga/posts?limit=1")
	Expect(t, first.At("items"), []M{{"text": "#MÁLAGA"}})
	Expect(t, as(s, "ann").Get(Path("/v1/hashtags/%s/posts?cursor=%s", "Málaga", first.At("next_cursor").Str())).At("items"), []M{{"text": "#Málaga #tea"}})
	Expect(t, as(s, "ann").Get("/v1/hashtags/tea/posts").At("items"), []M{{"text": "#Málaga #tea"}})

	for _, id := range ids[:2] {
		as(s, "ann").Do("DELETE", "/v1/posts/"+id.String(), nil)
	}
	s.Settle()
	deleteByHand(t, s, func(key timeline.Key) bool {
		if strings.HasPrefix(key.Partition.Owner().Name(), "hashtag:") {
			t.Errorf("%q outlasts its posts", key)
		}
		return named("passes rebuild")(key)
	})
}
