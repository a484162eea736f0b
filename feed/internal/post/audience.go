package post

import (
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/codec"
)

// Audience narrows a moment to some of its author's friends. The zero Audience is all of them.
type Audience struct {
	Only   []string `json:"only,omitzero" is:"user,max=5000"`
	Except []string `json:"except,omitzero" is:"user,max=5000"`
}

// Schema describes the type to clients.
func (Audience) Schema() api.Schema {
	return api.Schema{
		Name:  "Visibility",
		OneOf: []string{"only", "except"},
		Doc:   "Narrows a moment to some of the author's friends. An empty `only` is private.",
	}
}

// StoredAudience is an Audience as a post's record holds it, or nil for the zero Audience. It stays encoded, since
// every read of the post would otherwise make thousands of strings in order to look for one.
type StoredAudience []byte

// allFriends is how the zero Audience is stored.
var allFriends = appendUsers(appendUsers(nil, nil), nil)

// Encode returns the audience as it is stored.
func (a Audience) Encode() StoredAudience {
	encoded := codec.Reader(appendUsers(appendUsers(nil, a.Only), a.Except))
	return readAudience(&encoded)
}

func readAudience(r *codec.Reader) StoredAudience {
	start := *r
	only, _ := findUser(r, "")
	except, _ := findUser(r, "")
	if !only && !except {
		return nil
	}
	return StoredAudience(start[:len(start)-len(*r)])
}

func (a StoredAudience) append(w codec.Writer) codec.Writer {
	if a == nil {
		return append(w, allFriends...)
	}
	return append(w, a...)
}

// Decode is the inverse of Encode.
func (a StoredAudience) Decode() Audience {
	r := codec.Reader(a)
	return Audience{readUsers(&r), readUsers(&r)}
}

// Admits reports whether a friend of the author is in the audience.
func (a StoredAudience) Admits(friend string) bool {
	r := codec.Reader(a)
	if only, listed := findUser(&r, friend); only {
		return listed
	}
	_, listed := findUser(&r, friend)
	return !listed
}

// Among keeps those of the author's friends who are in the audience.
func (a StoredAudience) Among(friends []string) []string {
	lists := a.Decode()
	users, only := lists.Except, lists.Only != nil
	if only {
		users = lists.Only
	}
	slices.Sort(users)
	return slices.DeleteFunc(friends, func(friend string) bool {
		_, listed := slices.BinarySearch(users, friend)
		return listed != only
	})
}

// findUser passes over what appendUsers wrote, and reports whether that is a list, and one that has the user.
func findUser(r *codec.Reader, user string) (isList, listed bool) {
	if !r.Bool() {
		return false, false
	}
	for range readCount(r) {
		listed = string(r.Bytes()) == user || listed
	}
	return true, listed
}
