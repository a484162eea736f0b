package api_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

func FuzzQuery(f *testing.F) {
	f.Add("user=%E7%8C%AB&id=a&id=b&post=12&since=2030-01-02T03:04:05Z&exact=true&limit=5")
	f.Add("user=a&user=%ff&%zz;")
	f.Fuzz(func(t *testing.T, query string) {
		var request lookup
		answer := any(&request)
		if err := api.DecodeHTTP(&http.Request{URL: &url.URL{RawQuery: query}, Body: http.NoBody}, nil, &request); err != nil {
			if answer = problem.From(err); !problem.Invalid.Is(err) {
				t.Errorf("the refusal is not one for a client: %v", err)
			}
		}
		if _, err := json.Marshal(answer); err != nil {
			t.Errorf("%+v cannot be encoded: %v", answer, err)
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("18446744073709551615")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		if wait, asked := api.RetryAfter(&http.Response{Header: http.Header{"Retry-After": {header}}}); asked && wait > 24*time.Hour {
			t.Errorf("%q asks for %v", header, wait)
		}
	})
}
