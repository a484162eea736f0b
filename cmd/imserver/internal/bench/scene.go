package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/client"
)

// sizes turn each of the server's limits into how much of it a run uses.
type sizes struct {
	stored func(limit int) int               // in a state, such as a group's members
	asked  func(r *rand.Rand, limit int) int // in one request, such as a text's words or a page's items
}

// A scene is one user's states on the server. Its fields are fixed once they are built.
type scene struct {
	*runner
	sizes
	routes map[string]route
	seed   uint64
	prefix string // of all the names in it
	me     string
	token  string
	socket *socket
	states map[*state]fields
	trials atomic.Uint64
}

// newScene builds the states that the rows need. The scene's socket needs closing.
func (r *runner) newScene(ctx context.Context, name string, seed uint64, z sizes, routes map[string]route, rows []row) (*scene, error) {
	prefix := r.report.Users + name
	s := &scene{runner: r, sizes: z, routes: routes, seed: seed, prefix: prefix, me: prefix + "me", states: map[*state]fields{}}
	t := s.newTrial(ctx)
	defer t.fail(nil)
	t.need(crowd)
	for _, row := range rows {
		t.need(row.on)
	}
	s.token = t.tokenOf(s.me)
	err := context.Cause(t.ctx)
	if err == nil {
		err = errors.Join(r.awaitFanOut(ctx), r.awaitIndex(ctx))
	}
	if err == nil {
		s.socket, err = r.dial(ctx, s.token)
	}
	return s, err
}

// A trial is one request with what prepares and undoes it. Its first failure ends its context, and so all that follows.
type trial struct {
	*scene
	*rand.Rand
	n    int // its number in the scene
	ctx  context.Context
	fail context.CancelCauseFunc
}

func (s *scene) newTrial(ctx context.Context) *trial {
	n := s.trials.Add(1)
	t := &trial{scene: s, Rand: rand.New(rand.NewPCG(s.seed, n)), n: int(n)}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	return t
}

func (t *trial) check(what string, err error) {
	if err != nil {
		t.fail(fmt.Errorf("%s: %w", what, err))
	}
}

// need builds a state unless the scene has it, and returns its fields.
func (t *trial) need(st *state) fields {
	if _, built := t.states[st]; !built && st != nil && t.ctx.Err() == nil {
		began := time.Now()
		t.states[st] = st.build(t)
		t.progress("built the state %q in %.1f s", st.name, time.Since(began).Seconds())
	}
	return t.states[st]
}

// times runs n trials side by side.
func (t *trial) times(n int, f func(t *trial, i int)) {
	t.check("building a state", each(t.ctx, n, setupWorkers, func(ctx context.Context, i int) error {
		one := t.newTrial(ctx)
		defer one.fail(nil)
		one.Rand = rand.New(rand.NewPCG(t.seed, uint64(i))) // the order in which they start must not decide their inputs
		f(one, i)
		return context.Cause(one.ctx)
	}))
}

func (t *trial) tokenOf(user string) string {
	issued, err := t.admin.IssueToken(t.ctx, user, 24*time.Hour)
	t.check("issuing a token", err)
	return issued.Token
}

// A draw is a field's value that is chosen anew for each trial.
type draw = func(*trial) any

// drawn merges sets of fields, of which the last prevails, and makes their draws.
func (t *trial) drawn(sets ...fields) fields {
	merged := fields{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		if choose, ok := merged[name].(draw); ok {
			merged[name] = choose(t)
		}
	}
	return merged
}

// request keeps those of the given fields that a route takes, and adds the usual content. A nil leaves a field out.
func (t *trial) request(rt route, given fields) fields {
	data := maps.Clone(content)
	maps.Copy(data, given)
	maps.DeleteFunc(data, func(name string, value any) bool { return rt.in[name] == "" || value == nil })
	return t.drawn(data)
}

// user returns who makes a request: the first that is given of some fields, or else the scene's user.
func (t *trial) user(given fields, names ...string) string {
	for _, name := range names {
		if user, ok := given[name].(string); ok {
			return user
		}
	}
	return t.me
}

// do makes a request that is not measured, with the admin key, which no rate limit holds back.
func (t *trial) do(op string, given fields) (answer fields) {
	rt, actAs := t.routes[op], ""
	if !rt.admin {
		actAs = t.user(given, "by", "as")
	}
	body, err := t.overHTTP(t.ctx, rt, t.request(rt, given), t.AdminKey, actAs)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	t.check(op, err)
	return answer
}

// learn takes what an operation acts on, which is a seq or in its path, from an earlier answer or its first item.
func (t *trial) learn(op string, given, answer fields) {
	if items, _ := answer["items"].([]any); len(items) > 0 {
		answer, _ = items[0].(fields)
	}
	for name, in := range t.routes[op].in {
		switch link, isFile := answer["url"].(string); {
		case in != "path" && name != "seq":
		case isFile && name == "file":
			given[name] = path.Base(link)
		case answer[name] != nil:
			given[name] = answer[name]
		case given[name] == nil:
			given[name] = cmp.Or(answer["id"], "0")
		}
	}
}

// A call makes a request once.
type call = func() ([]byte, error)

// try prepares a row's request, has measure make it with the user's own token, and undoes it.
func (s *scene) try(ctx context.Context, row row, onSocket bool, measure func(call) ([]byte, error)) error {
	ctx, cancel := context.WithTimeout(ctx, s.Patience)
	defer cancel()
	t := s.newTrial(ctx)
	defer t.fail(nil)
	given := t.drawn(s.states[row.on], row.with)
	if row.before != "" {
		t.learn(row.op, given, t.do(row.before, given))
	}
	data, token, sock := t.request(row.route, given), s.token, s.socket
	if row.admin {
		token = s.AdminKey
	} else if user := t.user(given, "as"); user != s.me {
		token = t.tokenOf(user)
	}
	if onSocket && token != s.token {
		var err error
		if sock, err = s.dial(t.ctx, token); err != nil {
			return err
		}
		defer sock.close()
	}
	if t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	body, err := measure(func() ([]byte, error) {
		switch {
		case row.op == "socket":
			opened, err := s.dial(ctx, token)
			if err == nil {
				opened.close()
			}
			return nil, err
		case onSocket:
			return sock.call(ctx, row.op, data)
		}
		return s.overHTTP(ctx, row.route, data, token, "")
	})
	if err != nil || row.after == "" {
		return err
	}
	var answer fields
	_ = json.Unmarshal(body, &answer) // a download is no JSON, and has nothing to teach
	t.learn(row.after, given, answer)
	t.do(row.after, given)
	return context.Cause(t.ctx)
}

// available tries a row once, which warms it up and waits out what the user owes the rate limit. It reports false
// if the server lacks what the row needs.
func (s *scene) available(ctx context.Context, row row) bool {
	err := s.try(ctx, row, row.method == "", patiently(ctx, new(atomic.Int64)))
	if row.needs == "" || !errors.Is(err, client.ErrNotFound) && !errors.Is(err, client.ErrForbidden) && !errors.Is(err, client.ErrInvalid) {
		return true
	}
	s.report.Skipped[row.name()] = fmt.Sprintf("it needs %s (%v)", row.needs, err)
	return false
}
