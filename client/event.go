package client

import (
	"encoding/json"
)

// UnmarshalJSON also decodes Data into the field for its type.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	*e = Event{}
	if err := json.Unmarshal(data, (*plain)(e)); err != nil {
		return err
	}
	if into := e.field(); into != nil {
		return json.Unmarshal(e.Data, into)
	}
	return nil
}
