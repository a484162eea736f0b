package notice

import (
	"cmp"
	"context"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	maxListBytes    = 256 << 20
	changesInFlight = 16
	unknownSample   = 10
)

// editParameters are all that edit reads. The body is an editRequest unless it is a list of users to add.
type editParameters struct {
	tagRequest
	Create bool   `json:"create" is:"query" doc:"Create unknown users, where they would be skipped."`
	Column string `json:"column" is:"query" doc:"The header of a list's column of user IDs."`
	editRequest
}

type editRequest struct {
	Add    []string `json:"add" is:"user"`
	Remove []string `json:"remove" is:"user"`
	Create bool     `json:"create"`

	tag string
}

type editResult struct {
	Added         uint64   `json:"added"`
	Removed       uint64   `json:"removed"`
	Created       uint64   `json:"created" doc:"Users that create made."`
	Unknown       int      `json:"unknown"`
	Size          uint64   `json:"size"`
	UnknownSample []string `json:"unknown_sample"`
}

// edit reads the whole request before it changes anything.
func (t *tags) edit(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	parameters := editParameters{tagRequest: tagRequest{r.PathValue("tag")}}
	if err := api.DecodeQuery(r.URL.RawQuery, &parameters); err != nil {
		return err
	}
	request := editRequest{Create: parameters.Create, tag: parameters.Tag}
	var additions spool
	defer additions.close()
	body, err := api.Upload(r, "a tag list", maxListBytes)
	switch {
	case err != nil:
	case isList(r.Header.Get("Content-Type")):
		request.Add = []string{} // so that an empty list is not taken for a request to make an empty tag
		err = readTagList(body, parameters.Column, additions.add)
	default:
		if err = api.DecodeBody(body, &request); err == nil {
			err = request.spool(&additions)
		}
	}
	if err != nil {
		return err
	}
	result, err := t.apply(r.Context(), &request, &additions)
	if err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, result)
}

func isList(contentType string) bool {
	bare, _, _ := strings.Cut(contentType, ";")
	kind, _, _ := mime.ParseMediaType(bare)
	// The last is what a browser on Windows calls a .csv file.
	return slices.Contains([]string{"text/csv", "text/plain", "text/tab-separated-values", "application/vnd.ms-excel"}, kind)
}

func (r *editRequest) spool(additions *spool) error {
	if err := api.Validate(r); err != nil {
		return err
	}
	r.Remove = slices.Compact(slices.Sorted(slices.Values(r.Remove)))
	for _, user := range r.Add {
		if _, both := slices.BinarySearch(r.Remove, user); both {
			return problem.Invalid.Errorf("%s is in both add and remove", api.Quote(user))
		}
		if err := additions.add(user); err != nil {
			return err
		}
	}
	return nil
}

func (t *tags) apply(ctx context.Context, r *editRequest, additions *spool) (editResult, error) {
	tag, err := t.tagToEdit(ctx, r)
	if err != nil {
		return editResult{}, err
	}
	e := &editor{tags: t, name: r.tag, tag: tag, create: r.Create, pending: map[int]*memberChange{}, tallies: tallies{}}
	e.running, e.ctx = errgroup.WithContext(ctx)
	e.running.SetLimit(changesInFlight)
	for _, user := range r.Remove {
		e.queue(user, true)
	}
	err = additions.each(func(user string) error { e.queue(user, false); return context.Cause(e.ctx) })
	for _, change := range e.pending {
		e.send(change)
	}
	sendErr := e.running.Wait()
	if err := cmp.Or(sendErr, err); err != nil {
		return editResult{}, err
	}
	if e.tag == 0 {
		return e.result, nil
	}
	// Each change also reports its tallies to the registry, in case of a crash here. Those reports may land
	// after the response, which must have the new size.
	e.result.Size, err = t.recount.Do(ctx, &tagTallies{e.tag, e.tallies})
	return e.result, err
}

// tagToEdit returns 0 if there is no such tag yet. It creates one only for a request that has no list at all.
func (t *tags) tagToEdit(ctx context.Context, r *editRequest) (timeline.ID, error) {
	if r.Add == nil && len(r.Remove) == 0 {
		return t.open.Do(ctx, &r.tag)
	}
	return timeline.Read(ctx, t.db, func(v *timeline.View) (timeline.ID, error) {
		entry, _ := findTag(v, r.tag)
		return entry.ID, nil
	})
}

// editor turns one request into commands of a slice each.
type editor struct {
	tags    *tags
	name    string
	tag     timeline.ID // 0 until there is such a tag; the request's goroutine owns it
	create  bool
	ctx     context.Context
	running *errgroup.Group
	pending map[int]*memberChange // by shard; the request's goroutine owns it

	mu      sync.Mutex
	result  editResult
	tallies tallies
}

func (e *editor) queue(user string, remove bool) {
	slot := account.Slot(user)
	shard := slot.Shard(e.tags.db.Shards())
	change := e.pending[shard]
	if change == nil {
		change = &memberChange{Slot: slot, Create: e.create}
		e.pending[shard] = change
	}
	if remove {
		change.Remove = append(change.Remove, user)
	} else {
		change.Add = append(change.Add, user)
	}
	if len(change.Add)+len(change.Remove) == sliceUsers {
		delete(e.pending, shard)
		e.send(change)
	}
}

// openFor creates the tag once a change has somebody to add, so that a list of unknown users leaves none behind.
func (e *editor) openFor(change *memberChange) error {
	if e.tag != 0 {
		return nil
	}
	addsSomebody, err := timeline.Read(e.ctx, e.tags.db, func(v *timeline.View) (bool, error) {
		account.Prefetch(v, change.Add)
		return slices.ContainsFunc(change.Add, func(user string) bool { return e.create || v.Get(account.Key(user)) != nil }), nil
	})
	if err == nil && addsSomebody {
		e.tag, err = e.tags.open.Do(e.ctx, &e.name)
	}
	return err
}

func (e *editor) send(change *memberChange) {
	openErr := e.openFor(change)
	change.Tag = e.tag
	e.running.Go(func() error {
		if openErr != nil {
			return openErr
		}
		changed, err := e.tags.change.Do(e.ctx, change)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.tallies.merge(changed.Tallies)
		r := &e.result
		r.Added, r.Removed, r.Unknown = r.Added+changed.Added, r.Removed+changed.Removed, r.Unknown+len(changed.Unknown)
		r.Created += changed.Created
		r.UnknownSample = append(r.UnknownSample, changed.Unknown...)
		slices.Sort(r.UnknownSample)
		r.UnknownSample = r.UnknownSample[:min(len(r.UnknownSample), unknownSample)]
		return err
	})
}

// memberChange is a part of an edit, whose users are all in the shard of Slot. With no Tag, it only finds
// which of them are unknown.
type memberChange struct {
	Tag    timeline.ID   `json:"tag"`
	Slot   timeline.Slot `json:"slot"`
	Add    []string      `json:"add"`
	Remove []string      `json:"remove"`
	Create bool          `json:"create"`
}

type memberChanged struct {
	Added   uint64   `json:"added"`
	Removed uint64   `json:"removed"`
	Created uint64   `json:"created"`
	Unknown []string `json:"unknown"`
	Tallies tallies  `json:"tallies"`
}

func planChange(in *memberChange) timeline.Plan {
	plan := timeline.Plan{Slot: in.Slot, Lane: timeline.Bulk, Weight: len(in.Add) + len(in.Remove), Frees: len(in.Add) == 0}
	var previous timeline.Partition
	for _, user := range slices.Concat(in.Add, in.Remove) {
		members := tagMembers(in.Tag, account.Slot(user))
		plan.Reads = append(plan.Reads, account.Key(user), members.Key(user))
		if members != previous {
			plan.Reads, previous = append(plan.Reads, members.Key(tallyRow)), members
		}
	}
	return plan
}

func (t *tags) changeMembers(tx *timeline.Tx, in *memberChange) (memberChanged, error) {
	out := memberChanged{Tallies: tallies{}}
	for i, user := range slices.Concat(in.Add, in.Remove) {
		adding := i < len(in.Add)
		switch {
		case tx.Get(account.Key(user)) != nil:
		case adding && in.Create && !account.IsErased(tx, user):
			account.Create(tx, user)
			out.Created++
		default:
			out.Unknown = append(out.Unknown, user)
			continue
		}
		if in.Tag != 0 {
			out.setMember(tx, in.Tag, user, adding)
		}
	}
	t.recordTallies(tx, in.Tag, out)
	return out, nil
}

func (t *tags) recordTallies(tx *timeline.Tx, tag timeline.ID, c memberChanged) {
	if c.Added+c.Removed == 0 {
		return
	}
	for slot, count := range c.Tallies {
		tx.Put(tagMembers(tag, slot).Key(tallyRow), codec.Encode(count))
	}
	tellRegistry(tx, t.report, c.Tallies.report(tag))
}

func (c *memberChanged) setMember(tx *timeline.Tx, tag timeline.ID, user string, member bool) {
	slot := account.Slot(user)
	members := tagMembers(tag, slot)
	count, known := c.Tallies[slot]
	if !known {
		count = codec.Decode[tally](tx.Get(members.Key(tallyRow)))
	}
	switch was := tx.Get(members.Key(user)) != nil; {
	case member && !was:
		tx.Put(members.Key(user), nil)
		count.Added, c.Added = count.Added+1, c.Added+1
	case was && !member:
		tx.Delete(members.Key(user))
		count.Removed, c.Removed = count.Removed+1, c.Removed+1
	}
	c.Tallies[slot] = count
}
