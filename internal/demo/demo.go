// Package demo is what --demo adds to a server: the page and its sample content. It uses the server only
// through the public API, as an application's backend would.
package demo

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/imserver/imserver/web"
)

// Only the page's own files run or load, and no string can be turned into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// ServePage serves the page at / and the files that it loads.
func ServePage(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "demo/index.html"
	}
	if info, err := fs.Stat(web.Files(), name); err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, web.Files(), name)
}

// Links returns the lines that tell a visitor where to go. The admin key is in a fragment, which
// browsers send to no server.
func Links(serverURL, adminKey string) string {
	return fmt.Sprintf("Demo:     %[1]s/\nOperator: %[1]s/#operator=%[2]s\n", serverURL, url.QueryEscape(adminKey))
}
