package gateway

import (
	"net/http"
	"net/url"
	"strings"
)

// originAllowed reports whether the page that made a request, if any, may call the server.
func (g *Gateway) originAllowed(r *http.Request) bool {
	origin := strings.ToLower(r.Header.Get("Origin"))
	page, err := url.Parse(origin)
	if origin == "" || err == nil && strings.EqualFold(page.Host, r.Host) {
		return true
	}
	for _, allowed := range g.options.AllowedOrigins {
		allowed, subject := strings.ToLower(strings.TrimSuffix(allowed, "/")), origin
		if err == nil && !strings.Contains(allowed, "://") {
			subject = page.Host
		}
		prefix, suffix, wild := strings.Cut(allowed, "*")
		if rest, ok := strings.CutPrefix(subject, prefix); ok && (rest == "" && !wild || wild && strings.HasSuffix(rest, suffix)) {
			return true
		}
	}
	return false
}

// answerCORS adds the headers that let an allowed page read a response, and reports whether the request
// was a preflight, which needs no other answer.
func (g *Gateway) answerCORS(w http.ResponseWriter, r *http.Request) bool {
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if origin == "" {
		return false
	}
	preflight := r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
	if g.originAllowed(r) {
		header.Set("Access-Control-Allow-Origin", origin)
		header.Set("Access-Control-Expose-Headers", "Retry-After")
		if preflight {
			header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
			header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, X-Act-As")
			header.Set("Access-Control-Max-Age", "7200")
		}
	}
	if preflight {
		w.WriteHeader(http.StatusNoContent)
	}
	return preflight
}
