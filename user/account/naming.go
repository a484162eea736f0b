package account

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Naming is a user who was made, renamed, listed otherwise or erased, on the way to the index of users.
type Naming struct {
	User string `json:"user"`
	Was  string `json:"was,omitzero"`
	Name string `json:"name,omitzero"`
	New  bool   `json:"new,omitzero"`
	Gone bool   `json:"gone,omitzero"`
	// Listing is the JSON of what else in the account decides which directories have the user, if there is anything.
	Listing string `json:"listing,omitzero"`
}

// NamingOf returns what the index must know of an account.
func NamingOf(s timeline.Source, user string, a Account) Naming {
	n := Naming{User: user, Name: a.Name}
	if a.Teams != nil || a.Privacy.Discoverable != nil {
		n.Listing = string(timeline.EncodeJSON(s, Account{Teams: a.Teams, Privacy: Privacy{Discoverable: a.Privacy.Discoverable}}))
	}
	return n
}

// Account is the inverse of NamingOf.
func (n Naming) Account(s timeline.Source) Account {
	a := timeline.DecodeJSON[Account](s, []byte(n.Listing))
	a.Name = n.Name
	return a
}

var namingKind = timeline.Kind[Naming]{
	Name: "namings", Author: func(e timeline.Event[Naming]) string { return e.Value.User },
	Layout: &timeline.Layout[Naming]{Encode: codec.Encode[Naming], Decode: codec.Decode[Naming]},
}

// Namings returns what a shard has made or renamed. It is in the slot of the shard's number,
// so an embedded server's is still the first after a move to a cluster.
func Namings(shard int) timeline.Timeline[Naming] {
	return namingKind.Of(timeline.Slot(shard).Owner("namings"))
}

// announced is the value of a row of the Directory whose user was made with a Naming.
const announced = "+"

// IsUnannounced reports whether a row is the Directory's for a user who was made without a Naming.
func IsUnannounced(key timeline.Key, value []byte) bool {
	return key.Partition == Directory(key.Partition.Slot()) && string(value) != announced
}
