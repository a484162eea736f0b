package api

import (
	"reflect"

	"github.com/go-json-experiment/json"
)

// Description is what the OpenAPI document says of an operation. Operation's methods fill it in. Request and
// Response are values whose types and tags describe the JSON.
type Description struct {
	// ID is the operationId of a route that has no Name.
	ID string
	// Group is the tag that the route is listed under.
	Group string
	// Text is a summary, and then perhaps more sentences.
	Text              string
	Request, Response any
	// Uploads and Downloads are the media types of bodies that are not JSON.
	Uploads, Downloads []string
	Events             []Event
	Hidden             bool
}

// Group lists operations under one tag. Admin routes are listed under "admin" all the same.
func Group(tag string, operations ...Operation) []Operation {
	for i := range operations {
		operations[i].Description.Group = tag
	}
	return operations
}

// Doc says what the operation does. The first sentence is its summary.
func (o Operation) Doc(text string) Operation { o.Description.Text = text; return o }

// ID names a route that has no op, for generated clients.
func (o Operation) ID(id string) Operation { o.Description.ID = id; return o }

// Takes describes the parameters and JSON body of a Raw route by a value's type.
func (o Operation) Takes(request any) Operation {
	o.Description.Request = withSoundTags(request)
	return o
}

// Returns describes the response by a value's type, where the handler's own type does not.
func (o Operation) Returns(response any) Operation {
	o.Description.Response = withSoundTags(response)
	return o
}

// withSoundTags panics now on a mistake in the tags of a value's type, so that no request has to find it.
func withSoundTags(value any) any {
	if alternatives, ok := value.(AnyOf); ok {
		for _, one := range alternatives {
			withSoundTags(one)
		}
	} else if value != nil {
		planFor(reflect.TypeOf(value))
	}
	return value
}

// Uploads gives the media types of a Raw route's body.
func (o Operation) Uploads(types ...string) Operation { o.Description.Uploads = types; return o }

// Downloads gives the media types of a Raw route's response.
func (o Operation) Downloads(types ...string) Operation { o.Description.Downloads = types; return o }

// Hidden keeps the operation out of the OpenAPI document.
func (o Operation) Hidden() Operation { o.Description.Hidden = true; return o }

// Pushes describes a push that belongs with the operation.
func (o Operation) Pushes(push interface{ event() Event }) Operation {
	o.Description.Events = append(o.Description.Events, push.event())
	return o
}

// AnyOf describes a response that has the type of one of its values.
type AnyOf []any

// Schema is what tags cannot say. A type gives it with a method, which a type that embeds it does not inherit:
//
//	func (view) Schema() api.Schema { return api.Schema{Name: "Conversation"} }
type Schema struct {
	// Name is the type's name in generated clients. A type with none is spelled out wherever it is used.
	Name, Doc string
	// OneOf names fields of which exactly one is given, and AnyOf fields of which at least one is not empty.
	OneOf, AnyOf []string
	// Rule is any further JSON Schema that a request must satisfy. It only describes: the handler checks it.
	Rule string
	// Enum and Pattern are for a type that is a string in JSON. They are checked if it is a string in Go too.
	Enum    []string
	Pattern string
}

// Channel is a way for the server to tell of something unasked.
type Channel uint8

// The channels.
const (
	BySync Channel = iota
	ByPush
	ByWebhook
)

// Event describes one type of sync event, push or webhook. Data is a value whose type describes its data.
type Event struct {
	By   Channel
	Name string
	Data any
}

// Announce returns a row of the table that serves nothing, and only describes events.
func Announce(events ...Event) Operation {
	return Operation{Description: Description{Events: events, Hidden: true}}
}

// Push is the name of a frame that is never stored, such as typing.
type Push[Data any] string

// Frame returns the push as it is sent.
func (p Push[Data]) Frame(data Data) ([]byte, error) {
	return json.Marshal(struct {
		Push string `json:"push"`
		Data Data   `json:"data"`
	}{string(p), data})
}

func (p Push[Data]) event() Event { return Event{ByPush, string(p), *new(Data)} }
