package moderation

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type shownReport struct {
	ID        timeline.ID `json:"id"`
	Reporter  string      `json:"reporter,omitzero" is:"user"`
	Filter    string      `json:"filter,omitzero" doc:"The filter that filed it, in place of a reporter."`
	Reason    string      `json:"reason" doc:"Empty once the reporter is erased."`
	State     string      `json:"state" is:"enum=open|closed"`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	target
	Author    string     `json:"author,omitzero" is:"user" doc:"Who wrote what is reported, or the user who is."`
	Content   api.Custom `json:"content" doc:"The Message, Post, Comment or profile as the reporter saw it. Null to the reporter, and once it is closed or the author is erased."`
	Duplicate bool       `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func (shownReport) Schema() api.Schema { return api.Schema{Name: "Report"} }

func showReport(e timeline.Event[report]) shownReport {
	r := e.Value
	return shownReport{e.ID, r.Reporter, r.Filter, r.Reason, r.State, api.TimeOf(e.ID.Time()), r.target, r.Author, r.Content, false}
}

type listRequest struct {
	State string `json:"state" is:"enum=open|closed" doc:"Without it, all are listed."`
	api.Page
}

func (s *Service) list(ctx context.Context, r *listRequest) (api.List[shownReport], error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[shownReport], error) {
		list, err := r.read(v)
		var users []string
		for _, item := range list.Items {
			users = append(users, item.Reporter, item.Author)
		}
		list.Users = account.Profiles(v, slices.DeleteFunc(users, func(user string) bool { return user == "" }))
		return list, err
	})
}

func (r *listRequest) read(s timeline.Source) (api.List[shownReport], error) {
	item := func(e timeline.Event[report]) (shownReport, int) {
		if e.Empty || r.State != "" && e.Value.State != r.State {
			return shownReport{}, 0
		}
		return showReport(e), 256 + len(e.Value.Reason) + len(e.Value.Content)
	}
	cursors := api.CursorsOf[uint64]("reports", r.State)
	if r.State == "" {
		return api.Events(s, cursors, r.Page, reports(), api.NewestFirst, item)
	}
	before, err := cursors.Parse(r.Cursor)
	if err != nil {
		return api.List[shownReport]{}, err
	}
	if end := reports().Head(s).Seq + 1; before == 0 || before > end {
		before = end
	}
	seqs := seqsIn(s, r.State, before, r.Size()+1)
	list, passed := api.Fill(s, seqs[:min(len(seqs), r.Size())], func(seq uint64) (shownReport, int) { return item(reports().Event(s, seq)) })
	if passed > 0 {
		before = seqs[passed-1]
	}
	list.NextCursor, list.HasMore = cursors.At(before), passed < len(seqs)
	return list, nil
}

type reportRequest struct {
	ID timeline.ID `json:"id" is:"required"`
}

func (s *Service) get(ctx context.Context, r *reportRequest) (shownReport, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (shownReport, error) {
		e, err := findReport(v, r.ID)
		return showReport(e), err
	})
}

// updateRequest has one state, since a report cannot be opened again.
type updateRequest struct {
	reportRequest
	State string `json:"state" is:"required,enum=closed"`
}

func (s *Service) update(ctx context.Context, r *updateRequest) (shownReport, error) {
	return s.close.Do(ctx, &r.ID)
}

func (s *Service) runClose(tx *timeline.Tx, id *timeline.ID) (shownReport, error) {
	e, err := findReport(tx, *id)
	if err == nil && e.Value.State != closed {
		s.options.Files.Carry(tx, carrierOf(e.ID), linksIn(e.Value.Content), nil)
		e.Value.State, e.Value.Content = closed, nil
		reports().Put(tx, e)
		listUnder(tx, closed, e.Seq)
	}
	return showReport(e), err
}
