// Package demo is what --demo adds to a server: the page, sign-in without a password, and sample
// content. It uses the server only through the public API, as an application's backend would.
package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/web"
)

const (
	maxLoginBytes = 256 << 10

	// Only the page's own files run or load, and no string can be turned into markup.
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// Handler serves the demo's routes and passes every other request to api.
func Handler(api http.Handler, adminKey string) http.Handler {
	// No ServeMux: it would clean paths on their way to the API, where an ID may hold dots and slashes.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path == "/v1/demo/login" {
			login(w, r, api, adminKey)
		} else if name, ok := pageFile(r); ok {
			servePage(w, r, name)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}

// Links returns the lines that tell a visitor where to go. The admin key is in a fragment, which
// browsers send to no server.
func Links(baseURL, adminKey string) string {
	base := strings.TrimSuffix(baseURL, "/")
	return fmt.Sprintf("Demo:     %s/\nOperator: %s/#operator=%s\n", base, base, url.QueryEscape(adminKey))
}

func pageFile(r *http.Request) (name string, ok bool) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return "", false
	}
	if r.URL.Path == "/" {
		return "demo/index.html", true
	}
	name = strings.TrimPrefix(r.URL.Path, "/")
	info, err := fs.Stat(web.Files(), name)
	return name, err == nil && !info.IsDir() && name != "demo/index.html"
}

func servePage(w http.ResponseWriter, r *http.Request, name string) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, web.Files(), name)
}

// login turns the request into one for a token. Its headers stay, so the API's rules on origins hold.
func login(w http.ResponseWriter, r *http.Request, api http.Handler, adminKey string) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxLoginBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, problem.TooLarge.Errorf("a JSON body may be at most 256 KiB"))
		return
	}
	if err == nil && len(body) > 0 {
		var onlyUser struct {
			User string `json:"user"`
		}
		err = json.Unmarshal(body, &onlyUser, json.RejectUnknownMembers(true))
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, problem.Invalid.Errorf("%v", err))
		return
	}
	forward := r.Clone(r.Context())
	forward.URL = &url.URL{Path: "/v1/admin/tokens"}
	forward.Body = io.NopCloser(bytes.NewReader(body))
	forward.Header.Set("Authorization", "Bearer "+adminKey)
	forward.Header.Del("X-Act-As")
	api.ServeHTTP(w, forward)
}

func refuse(w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, map[string]any{"error": problem.From(err)}) // the caller has gone
}
