package api

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Time is Unix milliseconds. In JSON it is RFC 3339 in UTC, and the zero Time is null.
type Time int64

// TimeOf rounds a time down to its millisecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Time converts back.
func (t Time) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// MarshalJSON implements json.Marshaler.
func (t Time) MarshalJSON() ([]byte, error) {
	if t == 0 {
		return []byte("null"), nil
	}
	return t.AppendJSON(make([]byte, 0, 26)), nil
}

// AppendJSON appends a time that is not zero. Go formats RFC 3339 itself several times faster than any other layout.
func (t Time) AppendJSON(dst []byte) []byte {
	at := t.Time()
	dst, ms := at.AppendFormat(append(dst, '"'), time.RFC3339), at.Nanosecond()/1e6
	return append(dst[:len(dst)-1], '.', '0'+byte(ms/100), '0'+byte(ms/10%10), '0'+byte(ms%10), 'Z', '"')
}

// UnmarshalText implements encoding.TextUnmarshaler. Any offset is accepted.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	*t = max(TimeOf(parsed), 1) // a time that was given must not read as none
	if err == nil && parsed.UTC().Year() > 9999 {
		return errors.New("too late to be written in UTC")
	}
	return err
}

// Optional is a field of an update: left out it changes nothing, and null clears it.
// Tag it omitzero, so that it survives being forwarded to another node.
type Optional[T any] struct {
	Set, Null bool
	Value     T
}

// Apply updates a field.
func (o Optional[T]) Apply(field *T) {
	if o.Set {
		*field = o.Value
	}
}

// MarshalJSONTo implements json.MarshalerTo.
func (o Optional[T]) MarshalJSONTo(e *jsontext.Encoder) error {
	if o.Null {
		return e.WriteToken(jsontext.Null)
	}
	return json.MarshalEncode(e, o.Value)
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (o *Optional[T]) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*o = (Optional[T]{Set: true, Null: d.PeekKind() == 'n'})
	if o.Null {
		return d.SkipValue()
	}
	return json.UnmarshalDecode(d, &o.Value)
}

// Custom is an application's own JSON object, kept as it was sent. Null is the same as none.
type Custom []byte

// MarshalJSON implements json.Marshaler.
func (c Custom) MarshalJSON() ([]byte, error) {
	if len(c) == 0 {
		return []byte("null"), nil
	}
	return c, nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Custom) UnmarshalJSON(value []byte) error {
	*c = nil
	if value[0] != 'n' {
		*c = append(*c, value...)
	}
	return nil
}

// Attachment is a link to a file.
type Attachment struct {
	URL    string `json:"url" is:"required,url" pattern:"^([Hh][Tt][Tt][Pp][Ss]?://[^/?#]|/v1/files/)" doc:"An http(s) URL, or that of a file on this server."`
	Name   string `json:"name,omitzero" is:"name"`
	MIME   string `json:"mime,omitzero" is:"name"`
	Size   uint64 `json:"size,omitzero" doc:"In bytes."`
	Width  uint64 `json:"width,omitzero"`
	Height uint64 `json:"height,omitzero"`

	Thumbnail  string `json:"thumbnail,omitzero" is:"url" pattern:"^([Hh][Tt][Tt][Pp][Ss]?://[^/?#]|/v1/files/)" doc:"The URL of a small picture of it."`
	DurationMS uint64 `json:"duration_ms,omitzero" doc:"Of audio or video."`
}

// Schema names the type.
func (Attachment) Schema() Schema { return Schema{Name: "Attachment"} }
