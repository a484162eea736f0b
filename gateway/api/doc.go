// Package api declares the server's operations. One declaration is served over HTTP, over WebSocket and by
// Server.Call, with a token's rights, the rate limit and the hook. Handlers run concurrently.
//
//	type voteRequest struct {
//		Poll   string `json:"poll" is:"required,id"`
//		Choice uint64 `json:"choice" is:"required,min=1,max=10"`
//	}
//
//	func vote(ctx context.Context, c api.Caller, r *voteRequest) (api.Empty, error) { … }
//
//	api.Op("poll.vote", "POST /v1/polls/{poll}/votes", vote).Doc("Vote in a poll.")
//
// [Op] is the usual way. [Ordered] keeps one connection's writes in order, [Admin] takes the admin key, and
// [Raw] is for a body or a response that is not one JSON value. A handler refuses a request with an error from
// package problem. Its client sees any other error as unavailable.
//
// # Tags
//
// A handler is called only with a request that keeps to its fields' tags and to its [Schema]. The same tags
// describe requests and responses in the OpenAPI document. A mistake in one panics when the operation is declared.
//
//	doc:"A sentence."
//	pattern:"^[a-z]+$"
//	is:"required,user,max=20"
//
// The words of is:
//
//	required         a request must give it, and not empty; in a response it is never null
//	user, id         a user ID, or another string that CheckID takes
//	text, name, url  a string of at most MaxTextBytes, MaxNameBytes or MaxURLBytes; a name is not only spaces
//	enum=a|b         one of these
//	min=1, max=20    the bounds of a number, of a string's bytes, or of a list's items
//	query            it is in the query, though the method has a body
//	optional         a response may lack it, as omitzero also says
//	parsed           the handler parses it, so its pattern only describes
//	as=Message       it is described, and not checked, by the Schema of that name
//
// On a list, pattern and all words but required, optional, query, min and max speak of its items.
//
// A field that is not given is checked only for required. A plain field with its zero value counts as not
// given, so use a pointer or an [Optional] to tell "" or 0 from none. A string that passes text, name, url
// or a max with no min is refused as too_large, and so is a [Custom] over 16 KiB. All else is invalid.
//
// # Lists
//
// Embed [Page] in a request and answer with a [List]. [CursorsOf] makes cursors that are good for one list and
// one reader. [Events] and [Rows] read a page of a timeline or a partition, and [Fill] makes one of anything else.
// Embed [Wait] too and call [LongPoll] for a list that clients follow.
//
// # Writes that are safe to resend
//
// Embed [ClientID] in the request, and give its key to a timeline.Once. See [Vetting] for what the hook changes.
package api
