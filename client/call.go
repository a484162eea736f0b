package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"time"
)

// This file has what the generated methods make their requests with.

// A transport carries one operation, whose fields are the JSON object data, and returns its result.
type transport interface {
	roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error)
}

// An operation is named on a WebSocket, and has a method and a path pattern over HTTP.
type operation struct {
	name, method, path string
	query              []string // the fields that go in the query although there is a body
}

// fields are some of a request's, by their names in JSON.
type fields map[string]any

// absent is the value of a field that is not sent.
type absent struct{}

// call runs op with the fields of all the parts, and decodes its result.
func call[T any](ctx context.Context, t transport, op operation, parts ...any) (result T, err error) {
	data, err := mergeObjects(parts)
	if err != nil {
		return result, err
	}
	if data, err = t.roundTrip(ctx, op, data); err != nil {
		return result, err
	}
	err = json.Unmarshal(data, &result)
	return result, err
}

// mergeObjects encodes structs and maps as one JSON object.
func mergeObjects(parts []any) ([]byte, error) {
	merged := []byte{'{'}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	for _, part := range parts {
		if given, ok := part.(fields); ok {
			maps.DeleteFunc(given, func(_ string, value any) bool { return value == absent{} })
		}
		buf.Reset()
		if err := enc.Encode(part); err != nil {
			return nil, err
		}
		members := buf.Bytes()[len("{") : buf.Len()-len("}\n")]
		if len(members) > 0 && len(merged) > 1 {
			merged = append(merged, ',')
		}
		merged = append(merged, members...)
	}
	return append(merged, '}'), nil
}

func orNewID(clientID string) string {
	if clientID == "" {
		return rand.Text()
	}
	return clientID
}

// optional leaves out an empty string or list, or the zero time.
func optional(value any) any {
	list, isList := value.([]string)
	at, isTime := value.(time.Time)
	if value == "" || isList && len(list) == 0 || isTime && at.IsZero() {
		return absent{}
	}
	return value
}

// orNull sends the zero time as null, which clears a field.
func orNull(at time.Time) any {
	if at.IsZero() {
		return nil
	}
	return at
}

// seconds rounds a duration up, and leaves out 0.
func seconds(d time.Duration) any {
	if d == 0 {
		return absent{}
	}
	return int64((d + time.Second - 1) / time.Second)
}
