package client

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// decoding is as forgiving as encoding/json, which would read each pushed message eight times over.
var decoding = json.JoinOptions(
	json.MatchCaseInsensitiveNames(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true),
	json.WithUnmarshalers(json.UnmarshalFromFunc(decodeEvent)),
)

// decode reads what the server has sent.
func decode(data []byte, into any) error { return json.Unmarshal(data, into, decoding) }

// decodeEvent also decodes Data into the field for its type.
func decodeEvent(from *jsontext.Decoder, e *Event) error {
	type plain Event
	*e = Event{}
	if err := json.UnmarshalDecode(from, (*plain)(e)); err != nil {
		return err
	}
	if field := e.typedField(); field != nil {
		return json.Unmarshal(e.Data, field, from.Options())
	}
	return nil
}
