package api

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/imserver/imserver/timeline/problem"
)

// The limits on what a request may hold, in bytes of UTF-8 unless they are counts.
const (
	MaxIDBytes     = 128
	MaxTextBytes   = 32 << 10
	maxCustomBytes = 16 << 10
	MaxNameBytes   = 1 << 10
	MaxURLBytes    = 2 << 10
)

// Quote makes a client's words safe and short enough to repeat in an error.
func Quote(s string) string {
	if utf8.RuneCountInString(s) > 140 {
		return fmt.Sprintf("%.140q…", s)
	}
	return fmt.Sprintf("%q", s)
}

// CheckID checks a user ID or a like name: 1 to MaxIDBytes bytes of UTF-8 with no control character, and not
// "." or "..". It is for a value that no tag reaches. field names it in the error.
func CheckID(field, id string) error {
	switch {
	case id == "":
		return problem.Invalid.Errorf("%s is required", field)
	case len(id) > MaxIDBytes:
		return problem.Invalid.Errorf("%s may be at most %d bytes", field, MaxIDBytes)
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		return problem.Invalid.Errorf("%s must be UTF-8 without control characters", field)
	case id == "." || id == "..":
		return problem.Invalid.Errorf("%s may not be %q", field, id)
	}
	return nil
}

// IsBlank reports whether a text has characters, and all are spaces or have no shape.
func IsBlank(text string) bool {
	const blankBraille = '\u2800'
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r != blankBraille && !unicode.In(r, unicode.White_Space, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
	})
}

// ClientID is the optional key that makes a request safe to resend.
type ClientID struct {
	ClientID *string `json:"client_id,omitzero" is:"min=1,max=128" doc:"Makes the request safe to repeat."`
}

// IdempotencyKey returns the client_id, or "" if there is none.
func (c ClientID) IdempotencyKey() string {
	if c.ClientID == nil {
		return ""
	}
	return *c.ClientID
}

// CheckSize refuses as too_large a length in bytes that no tag can bound.
func CheckSize(field string, size, limit int) error {
	if size > limit {
		return problem.TooLarge.Errorf("%s may be at most %d bytes (%d KiB)", field, limit, limit>>10)
	}
	return nil
}

func checkCustom(field string, custom Custom) error {
	if len(custom) > 0 && custom[0] != '{' {
		return problem.Invalid.Errorf("%s must be a JSON object", field)
	}
	return CheckSize(field, len(custom), maxCustomBytes)
}

// CheckContent checks that a message or a post has at least one of its three parts.
func CheckContent(text string, custom Custom, attachments []Attachment) error {
	if text == "" && len(custom) == 0 && len(attachments) == 0 {
		return problem.Invalid.Errorf("text, custom or an attachment is required")
	}
	return nil
}

// checkLinks parses an Attachment's URLs, of which their pattern sees only the start.
func checkLinks(v reflect.Value) error {
	a, _ := reflect.TypeAssert[Attachment](v)
	if err := checkLink("an attachment's url", a.URL); err != nil || a.Thumbnail == "" {
		return err
	}
	return checkLink("an attachment's thumbnail", a.Thumbnail)
}

func checkLink(field, address string) error {
	link, err := url.Parse(address)
	web := err == nil && (link.Scheme == "http" || link.Scheme == "https") && link.Host != ""
	ours := err == nil && strings.HasPrefix(address, "/v1/files/")
	if !web && !ours {
		return problem.Invalid.Errorf("%s must be http(s), or a file uploaded to this server", field)
	}
	return nil
}
