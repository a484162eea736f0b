package files

import (
	"bytes"
	"context"
	"errors"
	"net/http"

	"github.com/imserver/imserver/files/internal/picture"
	"github.com/imserver/imserver/gateway/api"
)

// KeepPicture stores a JPEG, PNG, GIF or WebP as though a user had uploaded it with attached=true, and returns its URL.
func (s *Service) KeepPicture(ctx context.Context, user string, content []byte) (string, error) {
	if s.options.Blobs == nil {
		return "", errNowhere
	}
	if !picture.Begins(content) {
		return "", errors.New("it is not a picture")
	}
	stored, err := s.store(ctx, api.Caller{User: user}, uploadQuery{Attached: true}, http.DetectContentType(content), bytes.NewReader(content), int64(len(content)))
	return stored.URL, err
}
