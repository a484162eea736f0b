package feed

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const maxBatch = 100

type batchRequest struct {
	IDs []string `json:"id" is:"max=100" pattern:"^[0-9]+$" doc:"In a query, repeat it for each post."`
	api.Page
}

func (in *batchRequest) posts() ([]timeline.ID, error) {
	ids := make([]timeline.ID, len(in.IDs))
	for i, text := range in.IDs {
		if err := ids[i].UnmarshalText([]byte(text)); err != nil {
			return nil, problem.Invalid.Errorf("each of id must be a post's ID, which %s is not", api.Quote(text))
		}
	}
	return slices.DeleteFunc(distinct(ids), func(id timeline.ID) bool { return id == 0 }), nil
}

// listBatch serves all of the IDs unless it is given a limit, or they pass a page's bytes.
func (s *Service) listBatch(ctx context.Context, c api.Caller, in *batchRequest) (jsontext.Value, error) {
	ids, err := in.posts()
	if err != nil {
		return nil, err
	}
	cursors := api.CursorsOf[timeline.ID]("batch", c.User, string(packIDs(ids)))
	last, err := cursors.Parse(in.Cursor)
	if err != nil {
		return nil, err
	}
	return readAs(ctx, s, c.User, func(r *reader) (jsontext.Value, error) {
		p := r.newPage(int(min(cmp.Or(in.Limit, maxBatch), maxBatch)))
		p.keepsRepeats = true
		w := r.walkThrough(after(ids, last), r.inView)
		w.passed = last
		return p.finish(cursors.At(p.fill(w)), ""), nil
	})
}
