package gateway_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// A description is the OpenAPI file that a server serves. As an http.RoundTripper it
// fails the test on any request or response that the file does not describe.
type description struct {
	t          *testing.T
	operations map[string]described // by route, such as "GET /v1/sync"
	parameters map[string]parameter

	mu        sync.Mutex
	schemas   *jsonschema.Compiler
	succeeded map[string]bool // by route
}

type described struct {
	OperationID string                 `json:"operationId"`
	Security    *[]map[string][]string `json:"security"`
	Parameters  []parameter            `json:"parameters"`
	Responses   map[string]struct {
		Content map[string]any `json:"content"`
	} `json:"responses"`
}

type parameter struct {
	Ref  string `json:"$ref"`
	Name string `json:"name"`
	In   string `json:"in"`
}

func describe(t *testing.T, s *servertest.Server) *description {
	_, text := s.Bearer("").Raw("GET", "/v1/openapi.json", "")
	var file struct {
		Paths      map[string]map[string]described `json:"paths"`
		Components struct {
			Parameters map[string]parameter `json:"parameters"`
		} `json:"components"`
	}
	check(t, json.Unmarshal(text, &file))
	d := &description{t: t, operations: map[string]described{}, parameters: file.Components.Parameters, succeeded: map[string]bool{}}
	for path, methods := range file.Paths {
		for method, op := range methods {
			d.operations[strings.ToUpper(method)+" "+path] = op
		}
	}
	whole, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	check(t, err)
	closeObjects(whole)
	d.schemas = jsonschema.NewCompiler()
	check(t, d.schemas.AddResource("openapi.json", whole))
	return d
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// closeObjects makes an undescribed field an error. The file itself leaves room for new ones.
func closeObjects(node any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			closeObjects(child)
		}
	case map[string]any:
		for _, child := range node {
			closeObjects(child)
		}
		if node["type"] == "object" && node["properties"] != nil {
			node["additionalProperties"] = false
		}
	}
}

// parametersOf returns the names of an operation's parameters in the path, or in the query.
func (d *description) parametersOf(op described, in string) (names []string) {
	for _, p := range op.Parameters {
		if name, shared := strings.CutPrefix(p.Ref, "#/components/parameters/"); shared {
			p = d.parameters[name]
		}
		if p.In == in {
			names = append(names, p.Name)
		}
	}
	return names
}

func (d *description) routeOf(r *http.Request) (string, bool) {
	got := strings.Split(r.Method+" "+r.URL.EscapedPath(), "/")
	for _, route := range slices.Sorted(maps.Keys(d.operations)) { // a literal segment sorts before a parameter
		if slices.EqualFunc(strings.Split(route, "/"), got, func(want, got string) bool { return want == got || strings.HasPrefix(want, "{") }) {
			return route, true
		}
	}
	return "", false
}

func (d *description) RoundTrip(r *http.Request) (*http.Response, error) {
	route, found := d.routeOf(r)
	if !found {
		return nil, fmt.Errorf("%s %s is not in openapi.json", r.Method, r.URL.Path)
	}
	var sent bytes.Buffer
	if r = r.Clone(r.Context()); r.Body != nil && r.Body != http.NoBody {
		_, _ = sent.ReadFrom(r.Body) // the tour's bodies are all in memory
		r.Body = io.NopCloser(bytes.NewReader(sent.Bytes()))
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	var received []byte
	if response.StatusCode != http.StatusSwitchingProtocols {
		received, err = io.ReadAll(response.Body)
		_ = response.Body.Close()
		response.Body = io.NopCloser(bytes.NewReader(received))
	}
	d.judge(route, r, sent.Bytes(), response, received)
	return response, err
}

func (d *description) judge(route string, r *http.Request, sent []byte, response *http.Response, received []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	op, status := d.operations[route], strconv.Itoa(response.StatusCode)
	answer, described := op.Responses[status]
	if !described {
		d.validate(route, "#/components/responses/Error", received)
		return
	}
	d.succeeded[route] = true
	for name := range r.URL.Query() {
		if !slices.Contains(d.parametersOf(op, "query"), name) {
			d.t.Errorf("%s takes the undescribed parameter %s", route, name)
		}
	}
	method, path, _ := strings.Cut(route, " ")
	pointer := "#/paths/" + strings.ReplaceAll(path, "/", "~1") + "/" + strings.ToLower(method)
	if len(sent) > 0 && r.Header.Get("Content-Type") == "application/json" {
		d.validate(route, pointer+"/requestBody", sent)
	}
	switch kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); {
	case answer.Content == nil || answer.Content["*/*"] != nil:
	case answer.Content[kind] == nil:
		d.t.Errorf("%s answers with the undescribed type %s", route, kind)
	case kind == "application/json":
		d.validate(route, pointer+"/responses/"+status, received)
	}
}

func (d *description) validate(route, pointer string, body []byte) {
	schema, err := d.schemas.Compile("openapi.json" + pointer + "/content/application~1json/schema")
	var value any
	if err == nil {
		value, err = jsonschema.UnmarshalJSON(bytes.NewReader(body))
	}
	if err == nil {
		err = schema.Validate(value)
	}
	if err != nil {
		d.t.Errorf("%s: %v\n%s", route, err, body)
	}
}

func TestEveryRouteIsDescribed(t *testing.T) {
	t.Parallel()
	s := startWhole(t)
	d := describe(t, s)
	for _, op := range s.Operations() {
		if op.Route == "" || strings.Contains(op.Route, " /debug/pprof/") || strings.HasPrefix(op.Route, "GET /console") {
			continue
		}
		found, ok := d.operations[op.Route]
		if !ok {
			t.Errorf("%s is missing from gateway/openapi.json", op.Route)
			continue
		}
		if op.Name != "" && op.Name != found.OperationID {
			t.Errorf("%s is the op %s, not %s", op.Route, op.Name, found.OperationID)
		}
		open, admin := found.Security != nil && len(*found.Security) == 0, found.Security != nil && len(*found.Security) == 1
		if open != (op.Access == api.ForAnyone) || admin != (op.Access == api.ForAdmin) {
			t.Errorf("%s is described with the wrong security", op.Route)
		}
		inPath := regexp.MustCompile(`{\w+}`).FindAllString(op.Route, -1)
		if !slices.EqualFunc(inPath, d.parametersOf(found, "path"), func(a, b string) bool { return a == "{"+b+"}" }) {
			t.Errorf("%s is described with the wrong path parameters", op.Route)
		}
	}
}

// ServeHTTP receives webhooks.
func (d *description) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the server is stopping
	}
	var event struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(body, &event) // validate reports it
	d.mu.Lock()
	defer d.mu.Unlock()
	d.validate("the webhook "+event.Type, "#/webhooks/"+event.Type+"/post/requestBody", body)
}

func TestRealResponsesMatchTheDescription(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d := describe(t, startWhole(t))
	receiver := httptest.NewServer(d)
	t.Cleanup(receiver.Close)
	withWebhooks := func(c *servertest.Config) { c.WebhookURL, c.WebhookSecret = receiver.URL, "whsec_dG91cg==" }
	toured := 0
	for _, i := range itineraries {
		t.Run(i.name, func(t *testing.T) {
			toured++
			s := startWhole(t, append([]servertest.Option{withWebhooks}, i.options...)...)
			newTour(t, s, &http.Client{Transport: d}, false).run(i.visit)
			s.Settle()
		})
	}
	if toured < len(itineraries) {
		return // -run chose some
	}
	for _, route := range slices.Sorted(maps.Keys(d.operations)) {
		// Nothing that a client can do parks a job, so a tour sees only this route's refusal.
		if !d.succeeded[route] && route != "POST /v1/admin/parked/{id}/retry" {
			t.Errorf("no tour calls %s", route)
		}
	}
}

func TestEveryOperationWorksOverWebSocket(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, i := range itineraries {
		t.Run(i.name, func(t *testing.T) { newTour(t, startWhole(t, i.options...), http.DefaultClient, true).run(i.visit) })
	}
}
