package client

import "context"

// GetPosts returns those of up to 100 posts that the user may see, in the order asked.
func (c *Client) GetPosts(ctx context.Context, posts ...string) ([]Post, error) {
	return allByID(ctx, posts, c.postsByID)
}

// GetUsers returns those of the users, at most 500, who exist.
func (c *Client) GetUsers(ctx context.Context, users ...string) ([]User, error) {
	return allByID(ctx, users, c.usersByID)
}

// allByID reads every page of a lookup, whose answer may be too large for one.
func allByID[T any](ctx context.Context, ids []string, list func(context.Context, []string, Paging) (Page[T], error)) (found []T, err error) {
	for page := (Page[T]{HasMore: len(ids) > 0}); page.HasMore && err == nil; found = append(found, page.Items...) {
		page, err = list(ctx, ids, Paging{Cursor: page.NextCursor})
	}
	return found, err
}
