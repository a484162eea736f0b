package client

import (
	"context"
	"encoding/json"
	"io"
	"path"
	"strings"
)

// This file has the methods and constants that the table of operations cannot describe.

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

// Download opens a file on this server, given its URL or ID, or a thumbnail, given its URL. The caller closes it.
func (c *Client) Download(ctx context.Context, file string) (io.ReadCloser, error) {
	op := operation{method: "GET", path: "/v1/files/{file}"}
	file, isThumbnail := strings.CutSuffix(file, "/thumbnail")
	if isThumbnail {
		op.path += "/thumbnail"
	}
	return download(ctx, c.http, op, fields{"file": fileID(file)})
}

// Download is [Client.Download] with the admin key, which also opens a file that stays only for an open report.
func (a *Admin) Download(ctx context.Context, file string) (io.ReadCloser, error) {
	return (&Client{http: a.http}).Download(ctx, file)
}

func fileID(urlOrID string) string { return path.Base(urlOrID) }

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
