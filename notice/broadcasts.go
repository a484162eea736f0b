package notice

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// broadcasts serves the admin's operations on broadcasts.
type broadcasts struct {
	db        *timeline.DB
	accounts  *account.Registry
	lifecycle *lifecycle
	accept    *timeline.Command[draft, broadcast]
	cancel    *timeline.Command[timeline.ID, broadcast]
}

func newBroadcasts(o Options, tags *tags, lists *lists) *broadcasts {
	b := &broadcasts{db: o.DB, accounts: o.Accounts, lifecycle: newLifecycle(o, tags, lists)}
	b.accept = timeline.Define(o.DB, "broadcast.create", atRegistry, b.acceptDraft)
	b.cancel = timeline.Define(o.DB, "broadcast.withdraw", timeline.Freeing(atRegistry[timeline.ID]), func(tx *timeline.Tx, id *timeline.ID) (broadcast, error) {
		b.lifecycle.withdraw(tx, *id)
		return getBroadcast(tx, *id)
	})
	return b
}

type broadcast struct {
	ID        timeline.ID `json:"id"`
	ClientID  string      `json:"client_id,omitzero"`
	State     state       `json:"state" is:"enum=scheduled|running|done|withdrawn|failed"`
	Reason    string      `json:"reason,omitzero" doc:"Why it failed."`
	Total     uint64      `json:"total" doc:"Final once the state is done."`
	Delivered uint64      `json:"delivered"`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	SendAt    api.Time    `json:"send_at"`
	ExpiresAt api.Time    `json:"expires_at"`
	Title     string      `json:"title"`
	Text      string      `json:"text"`
	Custom    api.Custom  `json:"custom"`
	Audience  audience    `json:"audience"`
	Push      bool        `json:"push,omitzero"`
	Duplicate bool        `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func getBroadcast(s timeline.Source, id timeline.ID) (broadcast, error) {
	s.Prefetch(contentKey(id), audienceKey(id), statusKey(id))
	p, ok := getStatus(s, id)
	if !ok {
		return broadcast{}, problem.NotFound.Errorf("broadcast %s does not exist", id)
	}
	c, _ := timeline.GetJSON[content](s, contentKey(id))
	a, _ := timeline.GetJSON[audience](s, audienceKey(id))
	return broadcast{
		ID: id, ClientID: c.ClientID, State: p.State, Reason: p.Reason, Total: max(p.Total, p.Delivered), Delivered: p.Delivered,
		CreatedAt: api.TimeOf(id.Time()), SendAt: c.SendAt, ExpiresAt: p.ExpiresAt, Title: c.Title, Text: c.Text, Custom: c.Custom, Audience: a, Push: c.Push,
	}, nil
}

type createRequest struct {
	api.ClientID
	Title     string     `json:"title" is:"name"`
	Text      string     `json:"text" is:"text"`
	Custom    api.Custom `json:"custom"`
	Audience  audience   `json:"audience" is:"required"`
	SendAt    api.Time   `json:"send_at"`
	ExpiresAt api.Time   `json:"expires_at"`
	Push      bool       `json:"push" doc:"Also push it to its users' devices."`
	DryRun    bool       `json:"dry_run" doc:"Only count the audience."`
}

// checkNotBlank refuses a notice whose text is all that it has, and would show as nothing.
func (r *createRequest) checkNotBlank() error {
	if api.IsBlank(r.Text) && r.Title == "" && len(r.Custom) == 0 {
		return problem.At("text", problem.Invalid.Errorf("text must have more than spaces"))
	}
	return nil
}

type draft struct {
	Content   content  `json:"content"`
	Audience  audience `json:"audience"`
	ExpiresAt api.Time `json:"expires_at,omitzero"`
}

func (d *draft) checkTimes(now time.Time) error {
	if d.ExpiresAt != 0 && d.ExpiresAt <= max(api.TimeOf(now), d.Content.SendAt) {
		return problem.At("expires_at", problem.Invalid.Errorf("expires_at must be in the future, and after send_at"))
	}
	return nil
}

type dryRun struct {
	Total uint64 `json:"total"`
}

func (b *broadcasts) create(ctx context.Context, r *createRequest) (any, error) {
	if err := r.checkNotBlank(); err != nil {
		return nil, err
	}
	if err := b.accounts.Require(ctx, "audience.users", r.Audience.Users...); err != nil {
		return nil, problem.At("audience.users", err)
	}
	d := &draft{content{r.IdempotencyKey(), r.Title, r.Text, r.Custom, r.SendAt, r.Push}, r.Audience, r.ExpiresAt}
	if !r.DryRun {
		return b.accept.Do(ctx, d)
	}
	if err := d.checkTimes(time.Now()); err != nil {
		return nil, err
	}
	total, err := countAudience(ctx, b.db, r.Audience)
	return dryRun{total}, err
}

// acceptDraft answers a resend before it checks the times and the tags, which may no longer be valid.
func (b *broadcasts) acceptDraft(tx *timeline.Tx, d *draft) (broadcast, error) {
	once, digest := registry().Once("broadcast", d.Content.ClientID), timeline.DigestOf(timeline.EncodeJSON(tx, d))
	id, duplicate, err := once.Do(tx, digest, func() (uint64, error) { return b.store(tx, d) })
	if err != nil {
		return broadcast{}, err
	}
	accepted, err := getBroadcast(tx, timeline.ID(id))
	accepted.Duplicate = duplicate
	return accepted, err
}

func (b *broadcasts) store(tx *timeline.Tx, d *draft) (uint64, error) {
	tags, err := d.Audience.resolve(tx)
	if err := cmp.Or(err, d.checkTimes(tx.Now())); err != nil {
		return 0, err
	}
	id := broadcastLog().Append(tx, struct{}{}).ID
	timeline.PutJSON(tx, contentKey(id), d.Content)
	timeline.PutJSON(tx, audienceKey(id), d.Audience)
	total, _ := newWalk(tx, d.Audience, tags, 1, userPosition{}).estimate()
	timeline.PutJSON(tx, statusKey(id), broadcastStatus{State: scheduled, ExpiresAt: d.ExpiresAt, Total: total})
	b.lifecycle.schedule(tx, id, d.Content.SendAt, d.ExpiresAt)
	return uint64(id), nil
}

type broadcastRequest struct {
	ID timeline.ID `json:"id" is:"required"`
}

func (b *broadcasts) get(ctx context.Context, r *broadcastRequest) (broadcast, error) {
	return timeline.Read(ctx, b.db, func(v *timeline.View) (broadcast, error) { return getBroadcast(v, r.ID) })
}

func (b *broadcasts) withdraw(ctx context.Context, r *broadcastRequest) (broadcast, error) {
	return b.cancel.Do(ctx, &r.ID)
}

func (b *broadcasts) list(ctx context.Context, page *api.Page) (api.List[broadcast], error) {
	return timeline.Read(ctx, b.db, func(v *timeline.View) (api.List[broadcast], error) {
		list, err := api.Events(v, api.CursorsOf[uint64]("broadcasts"), *page, broadcastLog(), api.NewestFirstFrom, func(e timeline.Event[struct{}]) (broadcast, int) {
			item, err := getBroadcast(v, e.ID)
			v.Fail(err)
			return item, len(v.Get(contentKey(e.ID))) + len(v.Get(audienceKey(e.ID))) + itemOverhead
		})
		list.Users = map[string]api.Profile{}
		return list, err
	})
}
