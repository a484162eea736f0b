package client

import (
	"encoding/json"
)

// The two feeds.
const (
	Home    = "home"    // public posts of those whom the user follows
	Moments = "moments" // friends' posts
)

// MarshalJSON keeps a nil Only from showing the moment to everyone.
func (v Visibility) MarshalJSON() ([]byte, error) {
	type plain Visibility
	if v.Only == nil && v.Except == nil {
		v.Only = []string{}
	}
	return json.Marshal(plain(v))
}
