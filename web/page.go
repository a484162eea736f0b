package web

import (
	"cmp"
	"io/fs"
	"net/http"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// Only the page's own files run or load, and no string can be turned into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Page serves the demo at / and the files that it loads.
func Page() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serveFile(w, r, cmp.Or(strings.TrimPrefix(r.URL.Path, "/"), "demo/index.html"))
	})
}

// Console is the operator's page. Its files hold no secret, so anyone may load them.
type Console struct{}

// Operations returns the routes of the page and of its files, which are all below it.
func (Console) Operations() []api.Operation {
	return []api.Operation{
		api.Raw("GET /console", api.ForAnyone, serveConsole).Hidden(),
		api.Raw("GET /console/{file...}", api.ForAnyone, serveConsole).Hidden(),
	}
}

func serveConsole(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if r.URL.Path == "/console/" {
		w.Header().Set("Location", "../console") // http.Redirect would make it absolute, and lose a proxy's prefix
		w.WriteHeader(http.StatusFound)
		return nil
	}
	name, isBelow := strings.CutPrefix(r.URL.Path, "/console/")
	if !isBelow {
		name = "console/index.html"
	}
	serveFile(w, r, name)
	return nil
}

func serveFile(w http.ResponseWriter, r *http.Request, name string) {
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
