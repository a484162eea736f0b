// Package opensearch keeps the search index in OpenSearch.
//
// OpenSearch takes only so many indexes, so the parts share up to 16, NAME-index-N. Each is used through an alias,
// NAME-alias-N, so that a write to one that was deleted fails, and does not make another.
//
// A part has a record, in the same index as its documents. Reset gives it a new generation, which is in each
// document and its ID. So no version of an earlier one stands in the way, and what a deposed node writes to that
// one is never found. A record is replaced only if nobody has done so since it was read.
package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/search/words"
)

const readTimeout, writeTimeout = 5 * time.Second, time.Minute

const maxIndexes = 16

var (
	errConflict = errors.New("another node has written to the same part of the index")
	errExists   = errors.New("the index exists")
)

// unless returns err, or nil if it is the one that was expected.
func unless(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// object is a JSON object.
type object = map[string]any

// Index implements words.Index.
type Index struct {
	base   *url.URL
	name   string
	shards func() int
	client *http.Client
}

var indexName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,199}$`)

// New reaches nothing yet. The address may have a user and a password, and ?index=NAME in place of name.
func New(address, name string, shards func() int) (*Index, error) {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("it must be embedded, postgres, or the URL of OpenSearch, such as http://127.0.0.1:9200")
	}
	options := base.Query()
	name = cmp.Or(options.Get("index"), name)
	options.Del("index")
	if len(options) > 0 || !indexName.MatchString(name) {
		return nil, errors.New("its only option is ?index=, a name of lower-case letters, digits, _, . and -")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}
	return &Index{base, name, shards, &http.Client{Transport: transport}}, nil
}

// Close implements words.Index.
func (x *Index) Close() error {
	x.client.CloseIdleConnections()
	return nil
}

func (x *Index) index(shard int) string { return fmt.Sprint(x.name, "-index-", shard%maxIndexes) }
func (x *Index) alias(shard int) string { return fmt.Sprint(x.name, "-alias-", shard%maxIndexes) }

// request is one call of the REST API. Its body is lines of JSON.
type request struct {
	method, path, query string
	body                []any
	timeout             time.Duration
}

// call decodes the answer into result. A 404 is words.ErrMissing.
func (x *Index) call(ctx context.Context, r request, result any) error {
	var body bytes.Buffer
	for _, line := range r.body {
		if err := json.MarshalWrite(&body, line); err != nil {
			return err
		}
		body.WriteByte('\n')
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	target := x.base.JoinPath(r.path)
	target.RawQuery = r.query
	sent, err := http.NewRequestWithContext(ctx, r.method, target.String(), &body)
	if err != nil {
		return err
	}
	sent.Header.Set("Content-Type", "application/json")
	response, err := x.client.Do(sent)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode == http.StatusOK {
		return json.Unmarshal(answer, result)
	}
	var refused outcome
	_ = json.Unmarshal(answer, &refused) // a proxy may have answered, and the status says enough
	refused.Status = response.StatusCode
	return fmt.Errorf("%s %s: %w", r.method, r.path, refused.failure())
}

// outcome is that of a request, or of one change in it. It leaves out the reason, which may quote a user's words.
type outcome struct {
	Status int `json:"status"`
	Error  struct {
		Type string `json:"type"`
	} `json:"error"`
}

func (o outcome) failure() error {
	switch {
	case o.Status == http.StatusNotFound:
		return words.ErrMissing
	case o.Error.Type == "resource_already_exists_exception":
		return errExists
	case o.Error.Type == "validation_exception": // which is how it refuses an index past its limit
		return errors.New("OpenSearch has no room for another index: raise its cluster.max_shards_per_node, or add nodes")
	}
	return fmt.Errorf("OpenSearch answered %d %s", o.Status, cmp.Or(o.Error.Type, http.StatusText(o.Status)))
}
