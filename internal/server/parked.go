package server

import (
	"context"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/timeline"
)

const parkedList = timeline.List("parked")

func (s *Server) listParked(ctx context.Context, r *api.Page) (page api.List[dispatch.ParkedJob], err error) {
	position, err := parkedList.Position(r.Cursor)
	if err != nil {
		return page, err
	}
	last := timeline.ID(position.Uint())
	if page.Items, err = s.dispatcher.Parked(ctx, last, r.Size()+1); len(page.Items) > r.Size() {
		page.Items, page.HasMore = page.Items[:r.Size()], true
	}
	if len(page.Items) > 0 {
		last = page.Items[len(page.Items)-1].ID
	}
	page.NextCursor = parkedList.Cursor(codec.New(10).Uint(uint64(last)))
	return page, err
}

type parkedRequest struct {
	ID timeline.ID `json:"id"`
}

func (s *Server) retryParked(ctx context.Context, r *parkedRequest) (api.Empty, error) {
	return api.Empty{}, s.dispatcher.Retry(ctx, r.ID)
}
