package control

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

var (
	errParted  = problem.Forbidden.Errorf("the two users no longer share a team")
	errNotOpen = problem.Forbidden.Errorf("a direct chat's settings cannot be changed before its first message")
)

// Chats is what the gate needs to know of conversations. It gives their names unchecked.
type Chats interface {
	// Host returns the conversation that a thread is in, or "" if there is no such thread.
	Host(s timeline.Source, thread string) string
	// HaveChatted reports whether two users' direct chat has ever had a message.
	HaveChatted(s timeline.Source, a, b string) bool
	// Standing returns what a user is to a conversation, which is nothing unless the viewer is a member.
	Standing(s timeline.Source, viewer, conv, user string) reach.Standing
	// ShowsAnywhere reports whether a user is in, or has written in, a group or a channel of the viewer's.
	ShowsAnywhere(ctx context.Context, viewer, user string) (bool, error)
}

// Users decides about the users whom requests name.
type Users struct {
	rules     reach.Rules
	rows      timeline.Reader
	chats     Chats
	strangers *reach.Strangers
	// pooled are users known to be in the pool, and pooledThreads the threads that are in no chat of anyone
	// else's. They spare the chats of a deployment without teams any read. A user with teams is read each time.
	pooled, pooledThreads *account.Memo
}

// NewUsers is called before the DB starts. rows reads the DB, and may be a cache that is never stale.
func NewUsers(rules reach.Rules, strangers *reach.Strangers, rows timeline.Reader, accounts *account.Registry, chats Chats) *Users {
	return &Users{rules, rows, chats, strangers, accounts.NewMemo(), accounts.NewMemo()}
}

// checkUsers returns an error, or leaves in p a refusal that a resend need not get.
func (g *Gate) checkUsers(ctx context.Context, p *passage) error {
	var conv string // the request's own, which a declaration gives before its users
	var room [2]reflect.Value
	for i := range p.op.Declaration.Users {
		naming := &p.op.Declaration.Users[i]
		if naming.Verb == api.Lists || !naming.Applies(p.request) {
			continue
		}
		values := naming.Strings(room[:0], p.request)
		if naming.IsConv || naming.Verb.IsForChats() {
			for _, value := range values {
				conv = value.String()
				if err := g.checkChat(ctx, p, naming, conv); err != nil {
					return err
				}
			}
			continue
		}
		var users []string
		for _, value := range values {
			if value.String() != p.caller.User {
				users = append(users, value.String())
			}
		}
		if len(users) > 0 {
			if err := g.Users.check(ctx, p, naming.Verb, conv, users); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkChat checks the other user of the direct chat that a field names, if it names one of the caller's.
func (g *Gate) checkChat(ctx context.Context, p *passage, naming *api.Naming, name string) error {
	u, me, peer := g.Users, p.caller.User, name
	if naming.IsConv {
		peer = peerIn(name, me)
	}
	if naming.IsConv && naming.Verb == api.WritesIn && strings.HasPrefix(name, "thread:") {
		var err error
		if peer, err = u.peerOfThread(ctx, me, name); err != nil {
			return err
		}
	}
	mustHaveBegun := naming.Verb == api.Opens && !g.sendsFreely(p)
	if pooled := u.pooled.Names(); peer == "" || peer == me || !mustHaveBegun && pooled.Has(me) && pooled.Has(peer) {
		return nil
	}
	if err := u.check(ctx, p, naming.Verb, "", []string{peer}); err != nil || !mustHaveBegun {
		return err
	}
	begun, err := timeline.Read(ctx, u.rows, func(v *timeline.View) (bool, error) { return u.chats.HaveChatted(v, me, peer), nil })
	if err == nil && !begun {
		p.Refusal = errNotOpen
	}
	return err
}

// sendsFreely reports whether the caller could begin a chat with a message that the application has no say in.
func (g *Gate) sendsFreely(p *passage) bool {
	send := g.byName["message.send"]
	return p.caller.Admin || g.Permit(send, p.rights) == nil && !g.Hook.Asks(send, p.caller)
}

// peerIn returns the other user of a direct chat of me's, or "" for any other name, which its handler judges.
func peerIn(conv, me string) string {
	if !strings.HasPrefix(conv, "conv:") {
		return ""
	}
	a, b, ok := relation.Parties(conv)
	if b == me {
		a, b = b, a
	}
	if !ok || a != me || api.CheckID("", b) != nil {
		return ""
	}
	return b
}

// peerOfThread is peerIn for a thread's host. It returns "" too if both users are known to be in the pool.
func (u *Users) peerOfThread(ctx context.Context, me, thread string) (string, error) {
	known, pooled := u.pooledThreads.Names(), u.pooled.Names()
	if known.Has(thread) {
		return "", nil
	}
	host, err := timeline.Read(ctx, u.rows, func(v *timeline.View) (string, error) { return u.chats.Host(v, thread), nil })
	if a, b, isDirect := relation.Parties(host); host != "" && (!isDirect || pooled.Has(a) && pooled.Has(b)) {
		known.Add(thread, struct{}{})
	}
	return peerIn(host, me), err
}

// check applies a verb to users other than the caller. It answers for an ID that nobody has as well as for a
// hidden user, and before anything else about either, so that no handler's order of errors can tell them apart.
func (u *Users) check(ctx context.Context, p *passage, verb api.Verb, conv string, users []string) error {
	me, exempt, pooled := p.caller.User, p.caller.Admin, u.pooled.Names()
	type verdict struct {
		refusal, unwelcome error
		reached            []string
	}
	got, err := timeline.Read(ctx, u.rows, func(v *timeline.View) (got verdict, _ error) {
		account.Prefetch(v, append(slices.Clip(users), me))
		mine := reach.TeamsOf(v, me)
		for _, user := range users {
			theirs, exists := account.Get(v, user)
			meets := u.rules.Overlap(mine, theirs.Teams)
			if meets && exists && mine.InPool() && theirs.Teams.InPool() && !v.Failed() {
				pooled.Add(me, struct{}{})
				pooled.Add(user, struct{}{})
			}
			switch {
			case meets && (exists || verb == api.Meets || verb != api.WritesTo && account.IsErased(v, user)): // handlers differ on the erased
			case !u.isKnown(ctx, v, verb, me, conv, user):
				return got, account.NotFound(user)
			case verb == api.Invites:
				got.unwelcome = account.NotFound(user)
			case exists && (verb == api.WritesIn || verb == api.Opens):
				got.refusal = errParted
			}
		}
		switch {
		case verb == api.WritesTo:
			got.refusal, got.reached = u.rules.RefuseWriting(v, me, users, exempt), users
		case verb == api.Invites && got.unwelcome == nil:
			standing := u.chats.Standing(v, me, conv, users[0])
			got.unwelcome = u.rules.RefuseAdding(v, me, users, exempt || standing == reach.Applicant)
			if standing == reach.Applicant && len(users) == 1 {
				return verdict{refusal: got.unwelcome}, nil
			}
			if standing != reach.Member || len(users) > 1 {
				return verdict{refusal: got.unwelcome, reached: users}, nil
			}
		}
		return got, nil
	})
	p.reached = append(p.reached, got.reached...)
	if p.Refusal = cmp.Or(p.Refusal, got.refusal); got.unwelcome != nil {
		p.Unwelcome = problem.From(got.unwelcome)
	}
	return err
}

// countStrangers holds a request to the limit on strangers. It is the gate's last step, so that a request which
// an earlier one refuses uses none of the limit up.
func (u *Users) countStrangers(ctx context.Context, p *passage) error {
	users := p.reached
	refusal, err := u.strangers.Count(ctx, p.caller.User, func(timeline.Source) []string { return users })
	if refusal != nil {
		p.Refusal = refusal
	}
	return err
}

// isKnown reports whether a verb makes an exception for a user whom the caller does not meet.
func (u *Users) isKnown(ctx context.Context, s timeline.Source, verb api.Verb, me, conv, user string) bool {
	switch {
	case verb.IsForChats():
		return u.chats.HaveChatted(s, me, user)
	case verb == api.Invites:
		return u.chats.Standing(s, me, conv, user) == reach.Member
	case verb != api.Knows:
		return false
	case conv != "":
		return u.chats.Standing(s, me, conv, user) != reach.Outsider
	}
	if pair := relation.Get(s, me, user); pair.Mine != 0 || pair.Theirs&^relation.Blocks != 0 || u.chats.HaveChatted(s, me, user) {
		return true
	}
	shown, err := u.chats.ShowsAnywhere(ctx, me, user)
	s.Fail(err)
	return shown
}
