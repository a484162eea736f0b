// Package erasure erases and exports users, through the parts that the features declare.
//
//   - One commit replaces the account with a tombstone and starts a job. From then on the user cannot write.
//   - A round of the job waits for what was on its way to the user's rows, and then takes each part in turn.
//     The parts find their work in those rows: the user's lists, and their footprints.
//   - Whatever reaches those rows later causes another round, even after the job was done. So a write that
//     raced with the erasure is erased too.
//   - The ID can be remade only while no round is running.
package erasure

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// Options are what a Service is made from.
type Options struct {
	DB       *timeline.DB
	Accounts *account.Registry
	// Parts are erased and exported in their order.
	Parts []personal.Part
	// SelfErasure lets users erase themselves.
	SelfErasure bool
}

// Service serves erasures, their jobs, and exports.
type Service struct {
	options Options
	db      *timeline.DB
	// parts is a whole round. The first few, which preparing counts, only wait until the others can find everything.
	parts     []personal.Part
	preparing int

	begin       *timeline.Command[string, job]
	beginRecall *timeline.Command[recallRequest, job]
	beginTeam   *timeline.Command[teamRequest, job]
	remake      *timeline.Command[string, int64]
	rounds      *timeline.Job[checkpoint]
	index       *timeline.Fanout
}

// New defines the commands and the job, before the DB starts.
func New(o Options) *Service {
	db := o.DB
	s := &Service{options: o, db: db}
	s.parts = []personal.Part{{Name: "earlier writes", Erase: s.awaitDeliveries}, {Name: "footprints", Erase: s.awaitFootprints}}
	s.preparing = len(s.parts)
	s.parts = slices.Concat(s.parts, o.Parts, []personal.Part{ownKinds(db, o.Accounts), loneRecords(db), {Name: "deliveries", Erase: s.awaitDeliveries}})
	s.begin = timeline.Define(db, "user.erase", timeline.Freeing(account.Plan), s.runBegin)
	s.beginRecall = timeline.Define(db, "user.recall", timeline.Freeing((*recallRequest).plan), s.runBeginRecall)
	s.beginTeam = timeline.Define(db, "team.delete", timeline.Freeing((*teamRequest).plan), s.runBeginTeam)
	s.remake = timeline.Define(db, "user.remake", account.Plan, s.runRemake)
	s.rounds = timeline.NewJob(db, "user.erase", timeline.Bulk, s.turn)
	s.index = newIndex(db)
	o.Accounts.SetEraser(s)
	return s
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("users",
		api.Admin("DELETE /v1/admin/users/{user}", s.erase).ID("admin.user.erase").
			Doc("Erase a user. They are gone at once, and all that they wrote once the job is done. A repeat returns the same job, and takes up one that has failed."),
		api.Op("user.erase", "DELETE /v1/me", s.eraseSelf).NamesNobody().SigningOut().
			Doc("Erase the caller, with all that they wrote. It is forbidden unless the server has `--self-erasure`."),
		api.Admin("DELETE /v1/admin/users/{user}/messages", s.recall).ID("admin.user.recall").
			Doc("Recall the messages, posts and comments that a user has written since a time. They are gone once the job is done."),
		api.Raw("GET /v1/admin/users/{user}/export", api.ForAdmin, s.serveExport).ID("admin.user.export").
			Takes(userRequest{}).Downloads("application/octet-stream", exportType).
			Doc("Download all that a user wrote or set. It is JSON Lines of `{type, data}`."),
		api.Admin("DELETE /v1/admin/teams/{team}", s.deleteTeam).ID("admin.team.delete").
			Doc("Take a team from its users, and delete its conversations and posts. That is so once the job is done. It erases nobody."),
		api.Admin("GET /v1/admin/jobs", s.listJobs).ID("admin.job.list").Doc("List jobs, newest first."),
		api.Admin("GET /v1/admin/jobs/{id}", s.getJob).ID("admin.job.get").Doc("Show how far a job has got."),
	)
}

type userRequest struct {
	User string `json:"user" is:"required,user"`
}

func (s *Service) erase(ctx context.Context, r *userRequest) (job, error) {
	return s.begin.Do(ctx, &r.User)
}

func (s *Service) eraseSelf(ctx context.Context, c api.Caller, _ *api.Empty) (api.Empty, error) {
	if !s.options.SelfErasure {
		return api.Empty{}, problem.Forbidden.Errorf("users may not erase themselves here, since the server lacks --self-erasure")
	}
	_, err := s.begin.Do(ctx, &c.User)
	return api.Empty{}, err
}

func (s *Service) runBegin(tx *timeline.Tx, user *string) (job, error) {
	if tombstone, erased := account.TombstoneOf(tx, *user); erased {
		if jobOf(tx, tombstone.Job).State == failed {
			s.startRound(tx, *user, jobOf(tx, tombstone.Job))
		}
		return jobOf(tx, tombstone.Job).shown(), nil
	}
	if _, exists := account.Get(tx, *user); !exists {
		return job{}, account.NotFound(*user)
	}
	for _, part := range s.parts {
		if part.Stop != nil {
			part.Stop(tx, *user)
		}
	}
	id := tx.NewID(account.Slot(*user))
	account.Delete(tx, *user, id)
	s.startRound(tx, *user, job{ID: id, Kind: "erasure", User: *user, CreatedAt: api.TimeOf(tx.Now())})
	return jobOf(tx, id), nil
}

func (s *Service) startRound(tx *timeline.Tx, user string, j job) {
	j.State, j.AdvancedAt, j.FinishedAt, j.Error = running, api.TimeOf(tx.Now()), 0, ""
	j.Progress.Step, j.Progress.StepsDone, j.Progress.Steps = s.parts[0].Name, 0, len(s.parts)
	s.put(tx, j)
	s.rounds.Start(tx, account.Slot(user), checkpoint{User: user})
}

// Resume implements account.Eraser.
func (s *Service) Resume(tx *timeline.Tx, user string) {
	tombstone, _ := account.TombstoneOf(tx, user)
	if tombstone.Unfinished {
		tombstone.Again = true
	} else {
		tombstone.Unfinished = true
		s.startRound(tx, user, jobOf(tx, tombstone.Job))
	}
	tombstone.Put(tx, user)
}

// Remake implements account.Eraser. It revokes the tokens of the user who was erased.
func (s *Service) Remake(ctx context.Context, user string) error {
	tombstone, err := s.db.Get(ctx, account.TombstoneKey(user))
	if err != nil || tombstone[0] == nil {
		return err
	}
	through, err := s.remake.Do(ctx, &user)
	if err == nil {
		account.AwaitRevoked(ctx, through)
	}
	return err
}

func (s *Service) runRemake(tx *timeline.Tx, user *string) (revokedThrough int64, _ error) {
	tombstone, erased := account.TombstoneOf(tx, *user)
	if tombstone.Unfinished {
		return 0, problem.Conflict.Errorf("user %s is being erased, by the job %s", api.Quote(*user), tombstone.Job)
	}
	if erased {
		s.clear(tx, *user)
		tx.Delete(account.TombstoneKey(*user))
		account.Put(tx, *user, account.Account{RemadeAt: api.TimeOf(tx.Now()), RevokedThrough: tx.Now().Unix()})
	}
	a, _ := account.Get(tx, *user)
	return a.RevokedThrough, nil
}

func (s *Service) clear(tx *timeline.Tx, user string) {
	for _, part := range s.parts {
		if part.Clear != nil {
			part.Clear(tx, user)
		}
	}
}
