package client

import (
	"context"
	"encoding/json"
	"time"
)

// A Profile is what is needed to show a user.
type Profile struct {
	Name   string `json:"name"`
	Avatar string `json:"avatar"`
}

// A User is an account. Online and LastSeen are zero for those who may not see them.
type User struct {
	ID string `json:"id"`
	Profile
	Custom   json.RawMessage `json:"custom,omitempty"`
	Online   bool            `json:"online"`
	LastSeen time.Time       `json:"last_seen,omitzero"`
}

// A ProfileEdit changes the fields that are not nil.
type ProfileEdit struct {
	Name   *string `json:"name,omitempty"`
	Avatar *string `json:"avatar,omitempty"`
}

// A UserRef is an item in a list of users, whose profile is in [Page.Users].
type UserRef struct {
	User string `json:"user"`
}

// A FollowPage is part of a list of followers, or of those followed.
type FollowPage struct {
	Page[UserRef]
	Total int `json:"total"`
}

// A Friend is the state of a friendship with User.
type Friend struct {
	User  string `json:"user"`
	State string `json:"state"` // "outgoing", "incoming", "friends" or "none"
}

// GetUser returns one user.
func (c *Client) GetUser(ctx context.Context, user string) (User, error) {
	return call[User](ctx, c.transport, operation{"user.get", "GET", "/v1/users/{user}"}, fields{"user": user})
}

// GetUsers returns those of the users, at most 500, who exist.
func (c *Client) GetUsers(ctx context.Context, users ...string) (found []User, err error) {
	for page := (Page[User]{HasMore: len(users) > 0}); page.HasMore && err == nil; found = append(found, page.Items...) {
		op := operation{"user.list", "GET", "/v1/users"}
		page, err = call[Page[User]](ctx, c.transport, op, fields{"id": users}, Paging{Cursor: page.NextCursor})
	}
	return found, err
}

// EditProfile changes the user's own name or avatar.
func (c *Client) EditProfile(ctx context.Context, edit ProfileEdit) (User, error) {
	return call[User](ctx, c.transport, operation{"user.update", "PATCH", "/v1/me"}, edit)
}

// Block stops all contact with a user, both ways.
func (c *Client) Block(ctx context.Context, user string) error {
	return do(ctx, c.transport, operation{"block.add", "PUT", "/v1/blocks/{user}"}, fields{"user": user})
}

// Unblock lifts the user's block.
func (c *Client) Unblock(ctx context.Context, user string) error {
	return do(ctx, c.transport, operation{"block.remove", "DELETE", "/v1/blocks/{user}"}, fields{"user": user})
}

// Blocks lists whom the user has blocked.
func (c *Client) Blocks(ctx context.Context, paging Paging) (Page[UserRef], error) {
	return call[Page[UserRef]](ctx, c.transport, operation{"block.list", "GET", "/v1/blocks"}, paging)
}

// Follow brings a user's public posts into the home feed.
func (c *Client) Follow(ctx context.Context, user string) error {
	return do(ctx, c.transport, operation{"follow.add", "PUT", "/v1/users/{user}/follow"}, fields{"user": user})
}

// Unfollow takes a user's posts out of the home feed.
func (c *Client) Unfollow(ctx context.Context, user string) error {
	return do(ctx, c.transport, operation{"follow.remove", "DELETE", "/v1/users/{user}/follow"}, fields{"user": user})
}

// Followers lists those who follow a user.
func (c *Client) Followers(ctx context.Context, user string, paging Paging) (FollowPage, error) {
	op := operation{"follower.list", "GET", "/v1/users/{user}/followers"}
	return call[FollowPage](ctx, c.transport, op, fields{"user": user}, paging)
}

// Following lists those whom a user follows.
func (c *Client) Following(ctx context.Context, user string, paging Paging) (FollowPage, error) {
	op := operation{"following.list", "GET", "/v1/users/{user}/following"}
	return call[FollowPage](ctx, c.transport, op, fields{"user": user}, paging)
}

// AddFriend asks for a friendship, or accepts the other's request.
func (c *Client) AddFriend(ctx context.Context, user string) (Friend, error) {
	return call[Friend](ctx, c.transport, operation{"friend.add", "PUT", "/v1/friends/{user}"}, fields{"user": user})
}

// RemoveFriend ends a friendship, or withdraws or declines a request.
func (c *Client) RemoveFriend(ctx context.Context, user string) error {
	return do(ctx, c.transport, operation{"friend.remove", "DELETE", "/v1/friends/{user}"}, fields{"user": user})
}

// Friends lists the user's friends and open requests.
func (c *Client) Friends(ctx context.Context, paging Paging) (Page[Friend], error) {
	return call[Page[Friend]](ctx, c.transport, operation{"friend.list", "GET", "/v1/friends"}, paging)
}
