package api

import (
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// IsWebURL reports whether text is an http or https URL with a host.
func IsWebURL(text string) bool {
	link, err := url.Parse(text)
	return err == nil && link.Hostname() != "" && (link.Scheme == "http" || link.Scheme == "https")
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
