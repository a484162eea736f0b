package api_test

import (
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type lookup struct {
	User  string      `json:"user" is:"required"`
	IDs   []string    `json:"id"`
	Post  timeline.ID `json:"post"`
	Since api.Time    `json:"since"`
	Exact *bool       `json:"exact" is:"query"`
	api.Page
}

func decodeHTTP(query, body string) (decoded lookup, _ error) {
	r := httptest.NewRequest(http.MethodPost, "/?"+query, strings.NewReader(body))
	r.SetPathValue("user", "path")
	err := api.DecodeHTTP(r, []string{"user"}, &decoded)
	return decoded, err
}

func TestThePathOverridesTheQueryAndTheQueryTheBody(t *testing.T) {
	got, err := decodeHTTP("user=query&limit=2&id=a&id=b&exact=false&post=7", "\ufeff"+`{"user":"body","limit":1,"since":"1970-01-01T01:00:01+01:00"}`)
	want := lookup{"path", []string{"a", "b"}, 7, 1000, new(false), api.Page{Limit: 2}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestWhatCannotBeDecodedIsNamed(t *testing.T) {
	for _, c := range []struct{ query, body, want string }{
		{"limt=1", "", `invalid: unknown parameter "limt"`},
		{"limit=1&limit=2", "", "invalid: limit is given more than once"},
		{"limit=-1", "", "invalid: limit must be a whole number, 0 or more"},
		{"exact=maybe", "", "invalid: exact must be true or false"},
		{"cursor=%ff", "", "invalid: cursor is not valid UTF-8"},
		{"cursor=%", "", "invalid: malformed query"},
		{"", `{"User":"a"}`, `invalid: unknown field "User"`},
		{"", `{"post":7}`, `invalid: "post" must be an ID from this server`},
		{"", `{"since":"today"}`, `invalid: "since" must be an RFC 3339 time`},
		{"", `{"user":"a","user":"b"}`, `invalid: malformed JSON in "user"`},
		{"", strings.Repeat("[", 33), "invalid: JSON may be nested at most 32 deep"},
		{"", strings.Repeat(" ", api.MaxJSONBytes+1), "too_large: a JSON body may be at most 256 KiB"},
	} {
		if _, err := decodeHTTP(c.query, c.body); !strings.HasPrefix(outcome(err), c.want) {
			t.Errorf("%s %.40s gave %q, want %q", c.query, c.body, outcome(err), c.want)
		}
	}
}

func TestARawRoutesQueryFillsOnlyItsOwnFields(t *testing.T) {
	r := lookup{User: "path"}
	if err := api.DecodeQuery("exact=true&exact=false", &r); err != nil || !*r.Exact {
		t.Errorf("got %+v and %v", r, err)
	}
	for query, want := range map[string]string{"user=a": `invalid: unknown parameter "user"`, "exact=true": "invalid: user is required"} {
		if got := outcome(api.DecodeQuery(query, &lookup{})); got != want {
			t.Errorf("%s gave %q, want %q", query, got, want)
		}
	}
}

func TestOptionalTellsAbsentFromNull(t *testing.T) {
	for body, want := range map[string]string{`{}`: "old", `{"name":null}`: "", `{"name":"new"}`: "new"} {
		var edit struct {
			Name api.Optional[string] `json:"name,omitzero"`
		}
		name, err := "old", api.Decode([]byte(body), &edit)
		edit.Name.Apply(&name)
		forwarded, _ := api.Encode(edit)
		if err != nil || name != want || string(forwarded) != body {
			t.Errorf("%s gave %q and %v, and was forwarded as %s", body, name, err, forwarded)
		}
	}
}

func TestACursorIsGoodOnlyForItsOwnList(t *testing.T) {
	own := api.CursorsOf[uint64]("notices", "ann")
	for cursor, want := range map[string]uint64{"": 0, own.At(7): 7, string(own.AppendAt(nil, 8)): 8} {
		if got, err := own.Parse(cursor); got != want || err != nil {
			t.Errorf("%q gave %d and %v, want %d", cursor, got, err, want)
		}
	}
	for _, cursor := range []string{"!", own.At(7)[1:], api.CursorsOf[uint64]("notices", "bob").At(7), api.CursorsOf[uint64]("noticesa", "nn").At(7)} {
		if _, err := own.Parse(cursor); !problem.Invalid.Is(err) {
			t.Errorf("%q gave %v", cursor, err)
		}
	}
}

func TestALimitOrAWaitPastItsMostIsServedAsTheMost(t *testing.T) {
	for limit, want := range map[uint64]int{0: 50, 1: 1, 500: 500, 1 << 63: 500} {
		if got := (api.Page{Limit: limit}).Size(); got != want {
			t.Errorf("a limit of %d is served as %d, want %d", limit, got, want)
		}
	}
	expectOutcomes[struct {
		api.Page
		api.Wait
	}](t, map[string]string{`{"limit":9999,"wait":9999,"cursor":"left to its list"}`: "", `{"wait":-1}`: "invalid: wait must be at least 0"})
}
