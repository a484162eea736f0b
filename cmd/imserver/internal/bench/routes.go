package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/client"
)

// The benchmarks of every operation make their requests from the server's OpenAPI document, and not through the
// Go client, which would repeat a refused request and so hide the refusal.

// fields are a request's or an answer's, by their names in JSON.
type fields = map[string]any

// A route says how an operation is called, and which fields it takes.
type route struct {
	op           string
	method, path string            // empty if only a socket has the operation
	in           map[string]string // where each field goes: path, query or body
	admin        bool
	onSocket     bool
}

// socketOnly are the operations that an OpenAPI document cannot describe, each with its field.
var socketOnly = map[string]string{"ping": "", "token.refresh": "token", "presence.watch": "users"}

// httpOnly is the one operation of a user's, uploads aside, that a socket lacks.
const httpOnly = "file.delete"

type schema struct {
	Ref        string `json:"$ref"`
	Properties fields `json:"properties"`
}

type openAPI struct {
	Components struct{ Schemas map[string]schema }
	Paths      map[string]map[string]struct {
		OperationID string
		Security    []fields // nil for a user's operation, and empty for anyone's
		Parameters  []struct{ Name, In string }
		RequestBody struct {
			Content map[string]struct{ Schema schema }
		}
	}
}

func (r *runner) routes(ctx context.Context) (map[string]route, error) {
	body, err := r.get(ctx, "/v1/openapi.json", "")
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var document openAPI
	if err := json.UnmarshalRead(body, &document, json.MatchCaseInsensitiveNames(true)); err != nil {
		return nil, err
	}
	routes := map[string]route{}
	for op, field := range socketOnly {
		routes[op] = route{op: op, in: map[string]string{field: "body"}, onSocket: true}
	}
	for pattern, methods := range document.Paths {
		for method, o := range methods {
			rt := route{op: o.OperationID, method: strings.ToUpper(method), path: pattern, in: map[string]string{}, admin: len(o.Security) > 0}
			takes := o.RequestBody.Content["application/json"].Schema
			if takes.Ref != "" {
				takes = document.Components.Schemas[path.Base(takes.Ref)]
			}
			for name := range takes.Properties {
				rt.in[name] = "body"
			}
			for _, p := range o.Parameters {
				rt.in[p.Name] = cmp.Or(rt.in[p.Name], p.In)
			}
			_, uploads := o.RequestBody.Content["application/octet-stream"]
			if uploads {
				rt.in[upload] = "body"
			}
			rt.onSocket = o.Security == nil && !uploads && rt.op != httpOnly
			routes[rt.op] = rt
		}
	}
	return routes, nil
}

func (rt route) writes() bool { return rt.method != "" && rt.method != http.MethodGet }

// upload is the field that holds the bytes of a body that is not JSON.
const upload = "upload"

// httpRequest spreads fields over the route's path, query and body.
func (rt route) httpRequest(ctx context.Context, server string, data fields) (_ *http.Request, err error) {
	target, query, rest := rt.path, url.Values{}, maps.Clone(data)
	for name, value := range data {
		list, isList := value.([]string)
		switch {
		case rt.in[name] == "body":
			continue
		case rt.in[name] == "path":
			target = strings.Replace(target, "{"+name+"}", url.PathEscape(fmt.Sprint(value)), 1)
		case isList:
			query[name] = list
		default:
			query.Set(name, fmt.Sprint(value))
		}
		delete(rest, name)
	}
	body, isUpload := rest[upload].([]byte)
	if !isUpload && len(rest) > 0 {
		if body, err = json.Marshal(rest); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, rt.method, strings.TrimRight(server, "/")+target+"?"+query.Encode(), bytes.NewReader(body))
	if err == nil && !isUpload {
		req.Header.Set("Content-Type", "application/json")
	}
	return req, err
}

// overHTTP makes a request once, and returns its answer. A refusal is a *client.Error.
func (r *runner) overHTTP(ctx context.Context, rt route, data fields, token, actAs string) ([]byte, error) {
	req, err := rt.httpRequest(ctx, r.Server, data)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if actAs != "" {
		req.Header.Set("X-Act-As", actAs)
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode == http.StatusOK {
		return answer, err
	}
	var refusal reply
	if json.Unmarshal(answer, &refusal) != nil || refusal.Error == nil {
		refusal.Error = &client.Error{Code: client.ErrUnavailable, Message: resp.Status}
	}
	return nil, refusal.Error
}
