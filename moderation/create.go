package moderation

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// dailyReports is how many a user may file in the 24 hours from their first.
const dailyReports = 50

// target is what is reported. It lies within the stored report, so it cannot gain a field.
type target struct {
	Conv    string      `json:"conv,omitzero" is:"as=Conv"`
	Seq     uint64      `json:"seq,omitzero" doc:"With conv."`
	Post    timeline.ID `json:"post,omitzero"`
	Comment timeline.ID `json:"comment,omitzero" doc:"With post."`
	User    string      `json:"user,omitzero" is:"user"`
}

func (t target) check() error {
	switch {
	case t.Conv != "" && t.Seq != 0 && t == target{Conv: t.Conv, Seq: t.Seq}:
	case t.Post != 0 && t == target{Post: t.Post, Comment: t.Comment}:
	case t.User != "" && t == target{User: t.User}:
	default:
		return problem.Invalid.Errorf("a report takes conv and seq, or post, or post and comment, or user")
	}
	return nil
}

type createRequest struct {
	api.ClientID
	Reason string `json:"reason" is:"required,max=2048"`
	target
}

func (createRequest) Schema() api.Schema {
	return api.Schema{OneOf: []string{"conv", "post", "user"}}
}

type filing struct {
	ClientID string `json:"client_id"`
	Report   report `json:"report"`
	// Unseen is why the reporter cannot see the target. That does not stop a resend.
	Unseen *problem.Error `json:"unseen"`
	// Unlimited is for the admin key, and for filters.
	Unlimited bool `json:"unlimited"`
}

func (s *Service) create(ctx context.Context, c api.Caller, r *createRequest) (shownReport, error) {
	if err := r.check(); err != nil {
		return shownReport{}, err
	}
	if strings.TrimSpace(r.Reason) == "" {
		return shownReport{}, problem.Invalid.Errorf("reason is required")
	}
	in := &filing{ClientID: r.IdempotencyKey(), Unlimited: c.Admin, Report: report{Reporter: c.User, Reason: r.Reason, State: open, target: r.target}}
	content, err := s.show(ctx, c.User, r.target)
	switch {
	case err == nil:
		in.Report.Content, in.Report.Author = api.Custom(content), cmp.Or(r.User, authorOf(content))
	case in.ClientID != "" && (problem.NotFound.Is(err) || problem.Forbidden.Is(err)):
		in.Unseen = problem.From(err)
	default:
		return shownReport{}, err
	}
	filed, err := s.file.Do(ctx, in)
	if err == nil && !filed.Duplicate {
		s.options.Files.AwaitCarried(ctx, carrierOf(filed.ID), linksIn(content))
	}
	return filed, err
}

// show returns the target as a user sees it now.
func (s *Service) show(ctx context.Context, user string, t target) (jsontext.Value, error) {
	switch {
	case t.User != "":
		return s.options.Profiles.Show(ctx, t.User)
	case t.Comment != 0:
		return s.options.Feeds.ShowComment(ctx, user, t.Post, t.Comment)
	case t.Post != 0:
		shown, err := s.options.Feeds.Show(ctx, user, []timeline.ID{t.Post})
		if err != nil || shown[0].Post == nil {
			return nil, cmp.Or(err, problem.NotFound.Errorf("post %s does not exist", t.Post))
		}
		return shown[0].Post, nil
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (jsontext.Value, error) {
		if message, _ := conversation.Show(v, user, t.Conv, t.Seq); message != nil {
			return withoutMembers(message, "reactions", "poll.mine"), nil
		}
		_, err := conversation.ScopeOf(v, user, t.Conv)
		return nil, cmp.Or(err, problem.NotFound.Errorf("message %d does not exist", t.Seq))
	})
}

// authorOf reads who wrote a Message, a Post or a Comment.
func authorOf(content jsontext.Value) string {
	var by struct {
		From   string `json:"from"`
		Author string `json:"author"`
	}
	_ = json.Unmarshal(content, &by) // the server has just encoded it
	return cmp.Or(by.From, by.Author)
}

func (s *Service) runFiling(tx *timeline.Tx, in *filing) (shownReport, error) {
	r := in.Report
	digest := timeline.DigestOf(timeline.EncodeJSON(tx, []any{r.Reason, r.target}))
	once := owner.Once(r.Reporter, in.ClientID)
	if r.Filter != "" { // in a scope that no user's own client_id reaches
		once = owner.Once("filter\x00"+r.Author, in.ClientID)
	}
	seq, duplicate, err := once.Do(tx, digest, func() (uint64, error) {
		if in.Unseen != nil {
			return 0, in.Unseen
		}
		if !in.Unlimited {
			if err := countAgainstAllowance(tx, r.Reporter); err != nil {
				return 0, err
			}
		}
		e := reports().Append(tx, r)
		index(tx, e)
		s.options.Files.Carry(tx, carrierOf(e.ID), nil, linksIn(r.Content))
		s.noteFootprints(tx, e)
		s.options.Accounts.NoteRecords(tx, cmp.Or(r.Reporter, r.Author), once.Keys()...)
		s.created.Emit(tx, owner.Slot(), e.ID)
		return e.Seq, nil
	})
	if err != nil {
		return shownReport{}, err
	}
	shown := showReport(reports().Event(tx, seq))
	shown.Content, shown.Duplicate = nil, duplicate // a resend must not show what has since been recalled
	return shown, nil
}

// allowance counts a user's reports in the 24 hours that began with the first of them.
type allowance struct {
	ends  api.Time
	filed uint64
}

func allowanceKey(user string) timeline.Key { return owner.Lookup("allowance/" + user) }

func countAgainstAllowance(tx *timeline.Tx, user string) error {
	key, now := allowanceKey(user), api.TimeOf(tx.Now())
	day := codec.Decode[allowance](tx.Get(key))
	if day.ends <= now {
		day = allowance{ends: api.TimeOf(tx.Now().Add(24 * time.Hour))}
	}
	if day.filed >= dailyReports { // not rate_limited, which clients would wait out for hours
		return problem.Forbidden.Errorf("a user may file %d reports a day", dailyReports)
	}
	day.filed++
	tx.Put(key, codec.Encode(day))
	return nil
}
