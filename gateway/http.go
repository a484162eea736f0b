package gateway

import (
	"cmp"
	"context"
	_ "embed"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/anonymous"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func (g *Gateway) ownOperations() []api.Operation {
	return []api.Operation{
		api.Raw("GET /v1/ws", api.ForAnyone, g.upgrade).ID("socket").
			Doc("Open a WebSocket. The token goes in the first frame. docs/protocol.md describes the frames."),
		api.Raw("GET /v1/openapi.json", api.ForAnyone, g.serveOpenAPI).ID("openapi").Returns(map[string]any{}).
			Doc("Get this description."),
		api.Op("ping", "", ping).NamesNobody().Doc("Check that the connection is alive."),
		api.Op("token.refresh", "", g.refreshToken).NamesNobody().Doc("Give the connection a newer token."),
	}
}

// ServeHTTP implements http.Handler.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	response, r := pace(w, r, g.options.Timing.SlowHTTP)
	w = response
	if g.answerCORS(w, r) {
		return
	}
	if err := g.enter(); err != nil {
		respondError(w, http.StatusServiceUnavailable, g.explain(nil, err))
		return
	}
	defer g.requests.Done()
	found, allowed := g.find(r)
	switch {
	case !servesAdmin(r) && isAdminOnly(r, found):
		respondError(w, http.StatusNotFound, g.explain(nil, problem.NotFound.Errorf("this path is served on --admin-listen")))
	case found != nil:
		if err := g.serve(w, r, found); err != nil {
			told := g.explain(found.op, err)
			if response.begun {
				panic(http.ErrAbortHandler) // the client must not take half a response for the whole
			}
			status := cmp.Or(statuses[told.Code], http.StatusServiceUnavailable)
			if found.op.Description.Uploads != nil && told.Code != problem.RateLimited {
				g.refuseUpload(w, r, status, told)
			} else {
				respondError(w, status, told)
			}
		}
	case len(allowed) > 0:
		w.Header().Set("Allow", strings.Join(allowed, ", "))
		respondError(w, http.StatusMethodNotAllowed, g.explain(nil, problem.Invalid.Errorf("this path takes %s", strings.Join(allowed, " or "))))
	case g.options.Fallback != nil && !strings.HasPrefix(r.URL.Path, "/v1/"):
		g.options.Fallback.ServeHTTP(w, r)
	default:
		respondError(w, http.StatusNotFound, g.explain(nil, problem.NotFound.Errorf("no route has this path; /v1/openapi.json lists them")))
	}
}

func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, found *route) error {
	caller, rights, err := g.identify(r, found.op)
	if err == nil {
		err = g.admit(found.op, caller, rights)
	}
	if err != nil {
		return err
	}
	return g.serveAs(w, r, found, caller, rights, func() error {
		_, _, err := g.identify(r, found.op)
		return err
	})
}

// serveAs asks recheck after a long poll, since a ban, a revocation or the token's end may have come meanwhile.
func (g *Gateway) serveAs(w http.ResponseWriter, r *http.Request, found *route, caller api.Caller, rights *session.Rights, recheck func() error) error {
	var share *share
	if caller.User != "" && !caller.Admin {
		share = g.shares.hold(caller.User)
		defer share.letGo()
	}
	cl, err := share.claim(nil, sizeOf(r))
	if err != nil {
		return err
	}
	if found.op.Raw != nil {
		defer cl.release()
		meter := &timeline.Meter{Context: r.Context()}
		defer g.limiterOf(found.op, caller).charge(caller.User, meter)
		return g.serveRaw(w, r.WithContext(meter), found.op, caller, rights)
	}
	request := found.op.NewRequest()
	err = api.DecodeHTTP(r, found.parameters, request)
	cl.release()
	if err != nil {
		return err
	}
	cl, err = share.claim(request, cl.bytes)
	if err != nil {
		return err
	}
	began := g.traceBegins()
	body, charge, err := g.fulfil(r.Context(), found.op, caller, rights, request, cl)
	g.traceAnswer(found.op, began, body)
	g.options.Actions.Record(r, found.op, caller, request, err)
	share.charge(charge)
	defer share.charge(-charge)
	if err == nil && waits(request) {
		err = recheck()
	}
	if err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, jsontext.Value(body))
}

// serveRaw shows the gate and the record of actions the query, since the body is a stream.
func (g *Gateway) serveRaw(w http.ResponseWriter, r *http.Request, op *api.Operation, caller api.Caller, rights *session.Rights) error {
	if err := op.CheckQuery(r.URL.RawQuery); err != nil {
		return err
	}
	values, query := r.URL.Query(), map[string]*string{}
	for name := range values {
		query[strings.ToValidUTF8(name, "\uFFFD")] = new(strings.ToValidUTF8(values.Get(name), "\uFFFD"))
	}
	caller, err := g.vet(r.Context(), op, caller, rights, query)
	if err != nil {
		return err
	}
	if caller.Vetting != nil && caller.Vetting.Original != nil { // a filter has replaced a text
		for name, value := range query {
			values.Set(name, *value)
		}
		r.URL.RawQuery = values.Encode()
	}
	err = g.tellStored(r.Context(), caller, nil, op.Raw(w, r, caller))
	g.options.Actions.Record(r, op, caller, query, err)
	return err
}

// fulfil runs an operation in its turn and releases its claim. It returns what claim.encode does.
func (g *Gateway) fulfil(ctx context.Context, op *api.Operation, caller api.Caller, rights *session.Rights, request any, cl claim) (body []byte, charge int, err error) {
	meter := &timeline.Meter{Context: ctx}
	caller, err = g.vetInTurn(meter, cl, op, caller, rights, request)
	if err == nil {
		cl, err = g.awaitTurn(ctx, cl, op, caller)
	}
	defer cl.release()
	defer g.limiterOf(op, caller).charge(caller.User, meter) // before the next request gets the turn
	if err != nil {
		return nil, 0, err
	}
	response, err := g.call(meter, op, caller, request)
	if err == nil {
		response, err = g.options.Gate.Withhold(op, caller, rights, response)
	}
	if err != nil {
		return nil, 0, err
	}
	return cl.encode(op, response)
}

// sizeOf is about how much of a request is in memory at once. A larger body is refused, or streamed.
func sizeOf(r *http.Request) int {
	size := api.MaxJSONBytes
	if r.ContentLength >= 0 {
		size = int(min(r.ContentLength, api.MaxJSONBytes))
	}
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + 64
		}
	}
	return size + len(r.RequestURI)
}

// statuses give each code's status over HTTP. Any other code is 503.
var statuses = map[problem.Code]int{
	problem.Invalid:       http.StatusBadRequest,
	problem.Unauthorized:  http.StatusUnauthorized,
	problem.TokenExpired:  http.StatusUnauthorized,
	problem.Forbidden:     http.StatusForbidden,
	problem.NotFound:      http.StatusNotFound,
	problem.Conflict:      http.StatusConflict,
	problem.CursorExpired: http.StatusGone,
	problem.TooLarge:      http.StatusRequestEntityTooLarge,
	problem.RateLimited:   http.StatusTooManyRequests,
}

func respondError(w http.ResponseWriter, status int, told *problem.Error) {
	if told.RetryAfterMS > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt((told.RetryAfterMS+999)/1000, 10))
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("Connection", "close") // or each refused request would go on costing its buffers
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	_ = api.Respond(w, status, map[string]any{"error": told}) // a problem's message is always valid text
}

// refuseUpload answers, and then discards the rest of the body for a while. Some clients read no answer until
// they have sent it all, and would see only a broken connection.
func (g *Gateway) refuseUpload(w http.ResponseWriter, r *http.Request, status int, told *problem.Error) {
	const linger, chunk = 30 * time.Second, 8 << 10
	controller := http.NewResponseController(w)
	lingers := r.Header.Get("Expect") == "" && controller.EnableFullDuplex() == nil // a client that asks first sends no body
	w.Header().Set("Connection", "close")
	respondError(w, status, told)
	if !lingers || controller.Flush() != nil {
		return
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(g.draining, func() {
		defer close(interrupted)
		_ = controller.SetReadDeadline(time.Now()) // a failure means that it is closed
	})
	defer func() {
		if !stop() {
			<-interrupted // over HTTP/2, using w after its handler has returned is a panic
		}
	}()
	for began := time.Now(); time.Since(began) < linger && g.draining.Err() == nil; {
		if _, err := io.CopyN(io.Discard, r.Body, chunk); err != nil {
			return
		}
		anonymous.From(r.Context()).Discarded(chunk)
	}
}

// openAPI is written by make generate. Tests hold it against the table and against real responses.
//
//go:embed openapi.json
var openAPI []byte

func (g *Gateway) serveOpenAPI(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if err := api.DecodeQuery(r.URL.RawQuery, new(api.Empty)); err != nil {
		return err
	}
	// api.Respond would hold copies of the document for as long as the client takes to read it.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(g.openAPI)))
	_, _ = w.Write(g.openAPI) // nothing can be told to a client that has gone
	return nil
}
