package api

import (
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"code.dny.dev/ssrf"
)

// IsWebURL reports whether text is an http or https URL with a host.
func IsWebURL(text string) bool {
	link, err := url.Parse(text)
	return err == nil && link.Hostname() != "" && (link.Scheme == "http" || link.Scheme == "https")
}

// GuardedDialer is for addresses that users supply. It checks each as it dials it, after any name is looked up, and
// refuses one that is not public. With allowPrivate it refuses none, and has no guard.
func GuardedDialer(timeout time.Duration, allowPrivate bool) (*net.Dialer, *ssrf.Guardian) {
	if allowPrivate {
		return &net.Dialer{Timeout: timeout}, nil
	}
	guard := ssrf.New(ssrf.WithAnyPort())
	return &net.Dialer{Timeout: timeout, Control: guard.Safe}, guard
}

// RetryAfter returns the wait that another server's answer asks for, in seconds or as a date, and whether it
// asks for one. It is a day at most, since nothing is retried for longer.
func RetryAfter(response *http.Response) (time.Duration, bool) {
	const longest = 24 * time.Hour
	header := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(header, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(longest.Seconds()))) * time.Second, true
	}
	date, err := http.ParseTime(header)
	return min(time.Until(date), longest), err == nil
}
