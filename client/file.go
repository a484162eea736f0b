package client

import (
	"context"
	"io"
	"path"
	"strings"
)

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
