package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// httpAttempts bounds how often a request is tried over HTTP; a Conn tries until its context ends.
const httpAttempts = 5

// An httpTransport is fixed once it is made.
type httpTransport struct {
	server    string
	client    *http.Client
	heartbeat time.Duration
	tokens    *tokenCache
	actAs     string
}

func newHTTPTransport(server string, tokens TokenFunc, options []Option) *httpTransport {
	t := &httpTransport{
		server:    strings.TrimRight(server, "/"),
		client:    http.DefaultClient,
		heartbeat: 15 * time.Second,
		tokens:    newTokenCache(tokens),
	}
	for _, option := range options {
		option(t)
	}
	return t
}

func (t *httpTransport) roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error) {
	target, body, err := op.request(data, op.method != http.MethodGet && op.method != http.MethodDelete)
	if err != nil {
		return nil, err
	}
	var refused string
	for failures := 0; ; failures++ {
		token, err := t.tokens.get(ctx, refused)
		if err != nil {
			return nil, err
		}
		result, err := readAll(t.send(ctx, token.text, op.method, target, "application/json", bytes.NewReader(body)))
		switch {
		case tokenRefused(err) && refused == "" && token.text != "":
			refused = token.text
		case !transient(err) || failures+1 >= httpAttempts:
			return result, err
		case backOff(ctx, failures, err) != nil:
			return nil, fmt.Errorf("%w, after: %w", ctx.Err(), err)
		}
	}
}

// stream makes a request just once, since its body cannot be read again. All the fields go in the URL.
func (t *httpTransport) stream(ctx context.Context, op operation, contentType string, body io.Reader, parts []any) (io.ReadCloser, error) {
	data, err := mergeObjects(parts)
	if err != nil {
		return nil, err
	}
	target, _, err := op.request(data, false)
	if err != nil {
		return nil, err
	}
	token, err := t.tokens.get(ctx, "")
	if err != nil {
		return nil, err
	}
	return t.send(ctx, token.text, op.method, target, contentType, body)
}

// upload is call for a body that is a stream, which stays the caller's to close.
func upload[T any](ctx context.Context, t *httpTransport, op operation, contentType string, body io.Reader, parts ...any) (result T, err error) {
	data, err := readAll(t.stream(ctx, op, contentType, io.NopCloser(body), parts))
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	return result, err
}

// download is call for a response that is a stream.
func download(ctx context.Context, t *httpTransport, op operation, parts ...any) (io.ReadCloser, error) {
	return t.stream(ctx, op, "", nil, parts)
}

// send returns the body of a successful response.
func (t *httpTransport) send(ctx context.Context, token, method, target, contentType string, body io.Reader) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, t.server+target, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	if t.actAs != "" {
		req.Header.Set("X-Act-As", url.PathEscape(t.actAs))
	}
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, lostError{err}
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	defer resp.Body.Close()
	return nil, refusal(resp)
}

func refusal(resp *http.Response) error {
	var body struct{ Error *Error }
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&body) == nil && body.Error != nil {
		return body.Error
	}
	err := fmt.Errorf("%s answered %s, not as imserver does", resp.Request.URL.Host, resp.Status)
	if resp.StatusCode >= http.StatusInternalServerError {
		return lostError{err} // a proxy that cannot reach the server
	}
	return err
}

func readAll(body io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, lostError{err}
	}
	return data, nil
}

// request spreads an operation's fields over its path, its query and, if it has one, its JSON body.
func (op operation) request(data []byte, hasBody bool) (target string, body []byte, err error) {
	var rest map[string]json.RawMessage
	if err := json.Unmarshal(data, &rest); err != nil {
		return "", nil, err
	}
	segments := strings.Split(op.path, "/")
	for i, segment := range segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			if segments[i], err = pathSegment(name, parameter(rest[name])); err != nil {
				return "", nil, err
			}
			delete(rest, name)
		}
	}
	target = strings.Join(segments, "/")
	query := url.Values{}
	for name, value := range rest {
		if !hasBody || slices.Contains(op.query, name) {
			query[name] = parameters(value)
			delete(rest, name)
		}
	}
	if len(query) > 0 {
		target += "?" + query.Encode()
	}
	if len(rest) == 0 {
		return target, nil, nil
	}
	body, err = mergeObjects([]any{rest})
	return target, body, err
}

// pathSegment refuses the values that would turn the path into another route's.
func pathSegment(name, value string) (string, error) {
	if value == "" || value == "." || value == ".." {
		return "", &Error{Code: ErrInvalid, Message: fmt.Sprintf("%s cannot be %q", name, value)}
	}
	return url.PathEscape(value), nil
}

// parameters is the text of each item of a JSON list of strings, or else of the one value.
func parameters(value json.RawMessage) (list []string) {
	if json.Unmarshal(value, &list) != nil {
		return []string{parameter(value)}
	}
	return list
}

// parameter is the text of a JSON string, number or boolean.
func parameter(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
