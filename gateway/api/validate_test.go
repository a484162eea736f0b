package api_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// outcome is "" for no error, and otherwise its code and its message.
func outcome(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%s: %s", problem.From(err).Code, problem.From(err).Message)
}

// expectOutcomes sends each body through an Op and an Ordered, whose handlers must see only the valid ones.
func expectOutcomes[Request any](t *testing.T, outcomes map[string]string) {
	t.Helper()
	var handled int
	op := api.Op("op", "", func(context.Context, api.Caller, *Request) (api.Empty, error) { handled++; return api.Empty{}, nil })
	ordered := api.Ordered("ordered", "", func(context.Context, api.Caller, *Request) (api.Pending, error) { handled++; return nil, nil })
	for body, want := range outcomes {
		var request Request
		if err := api.Decode([]byte(body), &request); err != nil {
			t.Fatalf("%.80s: %v", body, err)
		}
		handled = 0
		_, callErr := op.Call(t.Context(), api.Caller{}, &request)
		_, beginErr := ordered.Begin(t.Context(), api.Caller{}, &request)
		for _, err := range []error{callErr, beginErr, api.Validate(&request), api.Validate(request)} {
			if outcome(err) != want {
				t.Errorf("%.80s gave %q, want %q", body, outcome(err), want)
			}
		}
		if want == "" && handled != 2 || want != "" && handled != 0 {
			t.Errorf("%.80s reached %d handlers", body, handled)
		}
	}
}

func long(field string, bytes int) string {
	return fmt.Sprintf(`{%q:%q}`, field, strings.Repeat("x", bytes))
}

type color string

func (color) Schema() api.Schema { return api.Schema{Enum: []string{"red", "blue"}} }

func TestEachWordIsEnforced(t *testing.T) {
	expectOutcomes[struct {
		User   string     `json:"user" is:"user"`
		ID     string     `json:"id" is:"id"`
		Text   string     `json:"text" is:"text"`
		Name   string     `json:"name" is:"name"`
		URL    string     `json:"url" is:"url"`
		Short  string     `json:"short" is:"max=1024"`
		Enum   string     `json:"enum" is:"enum=a|b|c"`
		Color  color      `json:"color"`
		Digits string     `json:"digits" pattern:"^[0-9]+$"`
		Free   string     `json:"free" is:"parsed,optional,query,as=Other" pattern:"^[0-9]+$"`
		Int    int        `json:"int" is:"min=2,max=4"`
		Uint   uint64     `json:"uint" is:"max=4"`
		Float  float64    `json:"float" is:"min=0"`
		Custom api.Custom `json:"custom"`
		api.ClientID
	}](t, map[string]string{
		`{}`: "",
		`{"user":"张三","enum":"c","color":"red","digits":"12","free":"x","int":4,"uint":4,"float":0.5,"custom":{}}`: "",
		`{"user":"","enum":"","color":"","digits":"","int":0,"custom":null,"client_id":null}`:                      "",

		`{"user":"a\n"}`:       "invalid: user must be UTF-8 without control characters",
		`{"id":".."}`:          `invalid: id may not be ".."`,
		long("user", 128):      "",
		long("user", 129):      "invalid: user may be at most 128 bytes",
		long("text", 32768):    "",
		long("text", 32769):    "too_large: text may be at most 32768 bytes (32 KiB)",
		long("name", 1025):     "too_large: name may be at most 1024 bytes (1 KiB)",
		long("url", 2049):      "too_large: url may be at most 2048 bytes (2 KiB)",
		long("short", 1025):    "too_large: short may be at most 1024 bytes (1 KiB)",
		long("client_id", 0):   "invalid: client_id must be 1 to 128 bytes",
		long("client_id", 129): "invalid: client_id must be 1 to 128 bytes",
		`{"enum":"d"}`:         "invalid: enum must be a, b or c",
		`{"color":"green"}`:    "invalid: color must be red or blue",
		`{"digits":"1x"}`:      "invalid: digits must match ^[0-9]+$",
		`{"int":1}`:            "invalid: int must be 2 to 4",
		`{"int":5}`:            "invalid: int must be 2 to 4",
		`{"uint":5}`:           "invalid: uint must be at most 4",
		`{"float":-0.5}`:       "invalid: float must be at least 0",
		`{"custom":[]}`:        "invalid: custom must be a JSON object",

		`{"custom":` + long("a", 16384) + `}`: "too_large: custom may be at most 16384 bytes (16 KiB)",
	})
}

func TestRequiredMeansGivenAndNotEmpty(t *testing.T) {
	expectOutcomes[struct {
		Text string   `json:"text" is:"required"`
		Seq  *uint64  `json:"seq" is:"required"`
		List []string `json:"list" is:"required"`
	}](t, map[string]string{
		`{"text":"x","seq":0,"list":["a"]}`:    "",
		`{"text":"","seq":0,"list":["a"]}`:     "invalid: text is required",
		`{"text":"x","seq":null,"list":["a"]}`: "invalid: seq is required",
		`{"text":"x","seq":0,"list":[]}`:       "invalid: list is required",
	})
}

func TestAPointerOrAnOptionalIsCheckedEvenIfItsValueIsZero(t *testing.T) {
	expectOutcomes[struct {
		Mode  api.Optional[string]   `json:"mode" is:"enum=on|off"`
		Users api.Optional[[]string] `json:"users" is:"user,max=1"`
		Count *uint64                `json:"count" is:"min=1"`
	}](t, map[string]string{
		`{}`: "",
		`{"mode":null,"users":null,"count":null}`: "",
		`{"mode":"on","users":[],"count":1}`:      "",
		`{"mode":""}`:                             "invalid: mode must be on or off",
		`{"users":["a","b"]}`:                     "invalid: users must hold at most 1",
		`{"users":[""]}`:                          "invalid: each of users is required",
		`{"count":0}`:                             "invalid: count must be at least 1",
	})
}

type tree struct {
	Name     string           `json:"name" is:"required"`
	Children []*tree          `json:"children" is:"max=2"`
	Named    map[string]*tree `json:"named"`
}

type Level struct {
	Level uint64 `json:"level" is:"max=3"`
}

func TestNestedAndEmbeddedStructsAreChecked(t *testing.T) {
	expectOutcomes[struct {
		*Level
		Tree        *tree            `json:"tree"`
		Attachments []api.Attachment `json:"attachments"`
	}](t, map[string]string{
		`{}`: "",
		`{"tree":{"name":"a","children":[null,{"name":"b"}]},"attachments":[{"url":"/v1/files/1"}]}`: "",

		`{"level":4}`:                              "invalid: level must be at most 3",
		`{"tree":{}}`:                              "invalid: tree.name is required",
		`{"tree":{"name":"a","children":[{}]}}`:    "invalid: tree.name is required",
		`{"tree":{"name":"a","named":{"b":{}}}}`:   "invalid: tree.name is required",
		`{"attachments":[{"url":"https://a b/"}]}`: "invalid: an attachment's url must be http(s), or a file uploaded to this server",

		`{"attachments":[{"url":"/v1/files/1","thumbnail":"data:"}]}`: "invalid: an attachment's thumbnail must be http(s), or a file uploaded to this server",
	})
}

type audience struct {
	Only   []string `json:"only"`
	Except []string `json:"except"`
}

func (audience) Schema() api.Schema { return api.Schema{OneOf: []string{"only", "except"}} }

type note struct {
	Text     string   `json:"text"`
	Links    []string `json:"links"`
	Audience audience `json:"audience" is:"required"`
}

func (note) Schema() api.Schema { return api.Schema{AnyOf: []string{"text", "links"}} }

func TestOneOfAndAnyOf(t *testing.T) {
	expectOutcomes[note](t, map[string]string{
		`{"text":"x","links":["a"],"audience":{"only":[]}}`: "",
		`{"links":[],"audience":{"only":[]}}`:               "invalid: text or links is required",
		`{"text":"x"}`:                                      "invalid: audience needs exactly one of only and except",
		`{"text":"x","audience":{"only":[],"except":[]}}`:   "invalid: audience needs exactly one of only and except",
	})
	expectOutcomes[audience](t, map[string]string{`{}`: "invalid: exactly one of only and except is required"})
	expectOutcomes[struct{ audience }](t, map[string]string{`{}`: ""}) // a Schema is not inherited
}

func declare[Request, Response any]() {
	api.Admin("GET /", func(context.Context, *Request) (none Response, _ error) { return none, nil })
}

type misnamed struct{}

func (misnamed) Schema() api.Schema { return api.Schema{OneOf: []string{"ghost"}} }

func TestAMistakeInATagPanicsAtTheDeclaration(t *testing.T) {
	type misspelt struct {
		A string `is:"requird"`
	}
	type unbounded struct {
		A string `is:"max=many"`
	}
	type numericUser struct {
		A int `is:"user"`
	}
	type boundedBool struct {
		A bool `is:"max=1"`
	}
	for _, c := range []struct {
		names   string
		declare func()
	}{
		{"requird", declare[misspelt, api.Empty]},
		{"requird", declare[api.Empty, api.List[misspelt]]},
		{"requird", func() { api.Raw("GET /", api.ForAdmin, nil).Takes(misspelt{}) }},
		{"requird", func() { api.Raw("GET /", api.ForAdmin, nil).Returns(api.AnyOf{misspelt{}}) }},
		{"max=many", declare[unbounded, api.Empty]},
		{"for a string", declare[numericUser, api.Empty]},
		{"min or max", declare[boundedBool, api.Empty]},
		{"ghost", declare[misnamed, api.Empty]},
	} {
		func() {
			defer func() {
				if said := fmt.Sprint(recover()); !strings.Contains(said, c.names) {
					t.Errorf("the panic was %s, want one that names %s", said, c.names)
				}
			}()
			c.declare()
		}()
	}
}

// send has the shape of message.send.
type send struct {
	To   string `json:"to" is:"user"`
	Conv string `json:"conv" is:"as=Conv"`
	api.ClientID
	Text        string           `json:"text" is:"text"`
	Custom      api.Custom       `json:"custom"`
	Attachments []api.Attachment `json:"attachments" is:"max=20"`
	ReplyTo     uint64           `json:"reply_to"`
	Mentions    []string         `json:"mentions" is:"user,max=2000"`
	Thread      uint64           `json:"thread"`
	Streaming   bool             `json:"streaming"`
}

func (send) Schema() api.Schema {
	return api.Schema{OneOf: []string{"to", "conv"}, AnyOf: []string{"text", "custom", "attachments", "streaming"}}
}

func TestAValidRequestCostsNoAllocation(t *testing.T) {
	r := &send{To: "bob", ClientID: api.ClientID{ClientID: new("c1")}, Text: "hello", Custom: api.Custom("{}"), Mentions: []string{"bob"}}
	var err error
	if allocations := testing.AllocsPerRun(100, func() { err = api.Validate(r) }); allocations != 0 || err != nil {
		t.Errorf("%v allocations, and %v", allocations, err)
	}
}

func BenchmarkValidateASend(b *testing.B) {
	r := &send{To: "bob", ClientID: api.ClientID{ClientID: new("c1")}, Text: "hello"}
	for b.Loop() {
		if err := api.Validate(r); err != nil {
			b.Fatal(err)
		}
	}
}
