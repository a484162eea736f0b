package moderation

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/timeline"
)

// ReportFiltered files a filter's report of a write that has succeeded with this answer. A repeat files nothing.
func (s *Service) ReportFiltered(ctx context.Context, filter string, w control.Writing, answer jsontext.Value) error {
	texts := map[string]string{}
	for _, text := range w.Texts {
		texts[text.Field] = strings.TrimPrefix(texts[text.Field]+"\n"+text.SoFar+text.Value, "\n")
	}
	written, err := json.Marshal(texts, json.Deterministic(true))
	if err != nil {
		return err
	}
	r := report{Filter: filter, Reason: "matched the filter " + filter, State: open, target: targetOf(w, answer), Author: w.Caller.User, Content: written}
	identity := fmt.Sprint(filter, " ", r.target)
	switch w.Op {
	case "message.send", "post.create", "comment.add": // which make their target, so it says which write this is
		r.Content = withoutMembers(answer, "duplicate", "reactions", "poll.mine")
	case "message.append": // a stream is reported once, however many of its parts match
	case "message.edit", "post.edit":
		r.Content = withoutMembers(answer, "reactions", "poll.mine")
		fallthrough
	default:
		identity += w.Op + string(written)
	}
	_, err = s.file.Do(ctx, &filing{ClientID: strconv.FormatUint(uint64(timeline.DigestOf([]byte(identity))), 36), Report: r, Unlimited: true})
	return err
}

// targetOf returns where a write put its text, or its author if that is in no conversation or post.
func targetOf(w control.Writing, answer jsontext.Value) target {
	var in struct {
		target
		ID timeline.ID `json:"id"`
	}
	_ = json.Unmarshal(answer, &in) // what an answer lacks, or has in another sense, stays zero
	switch {
	case in.Conv != "":
		return target{Conv: in.Conv, Seq: in.Seq}
	case w.Op == "comment.add":
		return target{Post: in.Post, Comment: in.ID}
	case strings.HasPrefix(w.Op, "post."):
		return target{Post: in.ID}
	}
	return target{User: w.Caller.User}
}
