package post

import (
	"reflect"
	"slices"
	"testing"

	"github.com/imserver/imserver/timeline/codec"
)

func TestAStoredAudienceAdmitsWhomItsListsDo(t *testing.T) {
	friends := []string{"ann", "bob", "cy"}
	for _, c := range []struct {
		audience Audience
		admitted []string
	}{
		{Audience{}, friends},
		{Audience{Only: []string{}}, nil},
		{Audience{Except: []string{}}, friends},
		{Audience{Only: []string{"cy", "dee", "ann"}}, []string{"ann", "cy"}},
		{Audience{Except: []string{"cy", "ann"}}, []string{"bob"}},
	} {
		stored := c.audience.Encode()
		if got := stored.Decode(); !reflect.DeepEqual(got, c.audience) {
			t.Errorf("%#v came back as %#v", c.audience, got)
		}
		oneByOne := slices.DeleteFunc(slices.Clone(friends), func(friend string) bool { return !stored.Admits(friend) })
		if together := stored.Among(slices.Clone(friends)); !slices.Equal(oneByOne, c.admitted) || !slices.Equal(together, c.admitted) {
			t.Errorf("%#v admits %v, and among all %v", c.audience, oneByOne, together)
		}
	}
}

func TestReadingAMomentAllocatesNothingForItsAudience(t *testing.T) {
	allocations := func(users int) float64 {
		audience := Audience{Only: slices.Repeat([]string{"friend"}, users)}.Encode()
		record := audience.append(codec.New(0).Bool(true).Text("ann").Text("").Uint(0).Text("{}"))
		return testing.AllocsPerRun(10, func() {
			if p, _ := Decode(1, codec.Reader(record)); !p.Audience.Admits("friend") {
				t.Fatal("the friend is left out")
			}
		})
	}
	if few, many := allocations(1), allocations(5000); many > few {
		t.Errorf("%v allocations with 5,000 users, and %v with one", many, few)
	}
}
