package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"
)

// Caller is whoever made a request.
type Caller struct {
	// User is empty if the admin key acts as nobody, or the route takes no credentials.
	User string
	// Admin is set when the request carried the admin key, with or without a user to act as.
	Admin bool
	// Key is set if that was a named key, which never acts as a user.
	Key *Key
	// Scheduled is set when the server makes a request that the user asked for earlier.
	Scheduled bool
	// Connection is nil over HTTP.
	Connection Connection
	// Vetting is nil if the gate let the request through as it was.
	Vetting *Vetting
	// validated says that Operation.Validate has passed the request.
	validated bool
}

// Key is an admin key that has a name, and may call only the operations that Ops match.
type Key struct {
	Name, Role string
	Ops        []string
}

// Connection is one WebSocket.
type Connection interface {
	// Push queues a frame without blocking. A connection that is behind drops it, and reports false.
	Push(frame []byte) bool
}

// Access says which credentials a route takes.
type Access uint8

// The kinds of access.
const (
	ForUsers Access = iota
	ForAdmin
	ForUsersOrAdmin
	ForAnyone
)

// Pending is a write that has been checked and is ready to start, such as timeline.Command.Bind returns.
// It is given the request's context, never blocks, and calls done once.
type Pending = func(ctx context.Context, done func(any, error))

// Operation is one row of the gateway's table. Make one with Op, Ordered, Admin or Raw, and refine it with
// its methods, each of which returns a changed copy.
type Operation struct {
	// Name is the op over WebSocket, or empty if there is none.
	Name string
	// Route is the method and path over HTTP, such as "GET /v1/users/{user}", or empty if there is none.
	// Path and query parameters fill the request's fields of the same JSON name.
	Route       string
	Access      Access
	Description Description
	Showing     Showing
	Declaration Declaration
	// Resendable says that the operation honours Caller.Vetting.
	Resendable bool
	// SignsOut says that the operation ends its caller's session. A socket gets the answer before it is closed for that.
	SignsOut bool
	// Context, if set, gives further members for the data that the hook is asked about. If they include text,
	// the hook cannot replace that, and an answer that tries to refuses the write.
	Context func(ctx context.Context, c Caller, request any) (map[string]any, error)

	// The gateway runs the operation through these. Exactly one of Call, Begin and Raw is set.
	NewRequest func() any
	Call       func(context.Context, Caller, any) (any, error)
	Begin      func(context.Context, Caller, any) (Pending, error)
	Raw        func(http.ResponseWriter, *http.Request, Caller) error
}

// Writes reports whether the operation counts against a user's rate limit.
func (o *Operation) Writes() bool { return o.Route != "" && !strings.HasPrefix(o.Route, "GET ") }

// Tells sets Context.
func (o Operation) Tells(more func(ctx context.Context, c Caller, request any) (map[string]any, error)) Operation {
	o.Context = more
	return o
}

// SigningOut sets SignsOut.
func (o Operation) SigningOut() Operation { o.SignsOut = true; return o }

// For changes the credentials that the operation takes.
func (o Operation) For(access Access) Operation { o.Access = access; return o }

// Op declares a user operation, with a name and a route as Operation has them. One connection's calls of it
// may run side by side.
func Op[Request, Response any](name, route string, handle func(context.Context, Caller, *Request) (Response, error)) Operation {
	call := func(ctx context.Context, c Caller, r *Request) (any, error) { return handle(ctx, c, r) }
	op := Operation{Name: name, Route: route, NewRequest: func() any { return new(Request) }, Call: validated(call)}
	return op.Takes(new(Request)).Returns(*new(Response))
}

// Ordered declares a user operation whose writes start in the order that one connection sent them.
// The connection reads nothing more until begin returns. Describe its response with Returns.
func Ordered[Request any](name, route string, begin func(context.Context, Caller, *Request) (Pending, error)) Operation {
	op := Operation{Name: name, Route: route, NewRequest: func() any { return new(Request) }, Begin: validated(begin)}
	return op.Takes(new(Request))
}

// Validate checks a request against its tags, so that the gate reads nothing for one that is not valid. For the
// caller that it returns, the operation checks the request again only if its content has been replaced.
func (o *Operation) Validate(c Caller, request any) (Caller, error) {
	if o.Raw != nil {
		return c, nil
	}
	c.validated = true
	return c, Validate(request)
}

// validated puts the rules of a request's tags in front of its handler.
func validated[Request, Result any](handle func(context.Context, Caller, *Request) (Result, error)) func(context.Context, Caller, any) (Result, error) {
	check := planFor(reflect.TypeFor[*Request]()).check
	return func(ctx context.Context, c Caller, request any) (none Result, _ error) {
		if !c.validated || c.Vetting != nil {
			if err := check(reflect.ValueOf(request)); err != nil {
				return none, err
			}
		}
		return handle(ctx, c, request.(*Request))
	}
}

// Admin declares an HTTP route that takes the admin key.
func Admin[Request, Response any](route string, handle func(context.Context, *Request) (Response, error)) Operation {
	return Op("", route, func(ctx context.Context, _ Caller, r *Request) (Response, error) { return handle(ctx, r) }).For(ForAdmin)
}

// Raw declares an HTTP route whose body or response is not one JSON value. Path parameters are in
// Request.PathValue. An error is sent to the client unless the handler has begun to respond. Nothing is
// decoded or validated for it: see DecodeQuery, DecodeBody, Validate, Upload and Respond.
func Raw(route string, access Access, handle func(http.ResponseWriter, *http.Request, Caller) error) Operation {
	return Operation{Route: route, Access: access, Raw: handle}
}

// Empty is a request or response with no fields.
type Empty struct{}

// Schema names the type.
func (Empty) Schema() Schema { return Schema{Name: "Empty"} }

// Showing says what a write's answer holds that its caller did not supply. The right to write is no right
// to read, so the gateway leaves that out for a token that may call none of the Readers.
type Showing struct {
	// Readers name the operations that read the same thing.
	Readers []string
	// Fields are the members that hold it. With none it is the whole answer, and such a token gets {}.
	Fields []string
}

// Shows declares that an operation answers with something that its Readers are there to read.
func (o Operation) Shows(readers ...string) Operation { o.Showing.Readers = readers; return o }

// In narrows Shows to some members of the answer, for a write whose caller needs the rest, such as a new ID.
func (o Operation) In(fields ...string) Operation { o.Showing.Fields = fields; return o }
