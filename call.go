package imserver

import (
	"bytes"
	"context"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// Error is a refusal as a client would get it: a Code, such as "forbidden", and a Message.
// Find it with errors.As.
type Error = problem.Error

// Call runs an operation in process: as a user, or with "" as the admin. Like the admin key, it has no
// rate limit.
//
// op is a name, such as "message.send", or a method and a path, such as "PUT /v1/admin/users/ann".
// request is encoded as JSON, unless it is an io.Reader, which is the body. The answer is decoded into
// response, unless that is an io.Writer, which gets the body. Either may be nil.
func (s *Server) Call(ctx context.Context, user, op string, request, response any) error {
	body, isStream := request.(io.Reader)
	if !isStream {
		var encoded []byte
		if request != nil {
			var err error
			if encoded, err = json.Marshal(request); err != nil {
				return err
			}
		}
		body = bytes.NewReader(encoded)
	}
	if to, isStream := response.(io.Writer); isStream {
		return s.gateway.Call(ctx, user, op, body, to)
	}
	var answer bytes.Buffer
	if err := s.gateway.Call(ctx, user, op, body, &answer); err != nil || response == nil {
		return err
	}
	return json.Unmarshal(answer.Bytes(), response, json.MatchCaseInsensitiveNames(true))
}

// Authenticate checks a user's token for a route of the program's own, as the server does for its routes:
// an expired or revoked token and a banned user are refused, with an [*Error].
func (s *Server) Authenticate(ctx context.Context, token string) (session.Identity, error) {
	return s.gateway.Authenticate(ctx, token)
}

// AddOperations adds the program's own operations, which [api.Op] and [api.Admin] declare. They are served
// as the server's are: over HTTP and WebSocket, under a token's rights and the rate limit, through the gate,
// and in the OpenAPI document. One that does not say whom it names is [api.Operation.DeclaredByTags].
// New fails if one has no Doc, or if its name or route is taken.
//
// Call it from Config.Setup.
func (s *Server) AddOperations(operations ...api.Operation) {
	for _, op := range operations {
		s.operations = append(s.operations, op.DeclaredByTags())
	}
}

// Sync returns the destination that brings a kind's events to clients, through sync and the same cursor as
// everything else. Its targets are user IDs. Each event has the type given, such as "order.updated", and
// its value as data; one that is removed, or that the kind's MayRead refuses, reads as "redacted".
//
// Call it from Config.Setup, once for each type.
func Sync[E any](s *Server, eventType string) timeline.Destination[E] {
	return syncDestination[E]{s.sync.Define(imsync.Type{Name: eventType, Fill: func(from timeline.Source, user string, ref []byte) []byte {
		if e, shown := timeline.Reference[E](ref).Event(s.DB(), from, user); shown {
			return timeline.EncodeJSON(from, e.Value)
		}
		return nil
	}})}
}

type syncDestination[E any] struct{ event *imsync.Type }

func (syncDestination[E]) Owner(user string) timeline.Owner { return account.Owner(user) }

func (d syncDestination[E]) Land(tx *timeline.Tx, user string, r timeline.Reference[E]) {
	d.event.Append(tx, user, r, nil)
}
