// Package control is the gate that every user's request passes: a token's rights and the operations kept for the
// backend, then teams, blocks and privacy, then the filters, and last the application's hook. It knows operations
// only by what their rows of the table declare, so a new one cannot be forgotten. It also keeps the named admin
// keys, and records what is done with each.
package control

import (
	"context"
	"reflect"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
)

// Gate decides whether a request may run. Policy.Permit comes first, since it needs no decoded request.
type Gate struct {
	Policy
	// Users is needed only if some operation names any. Keys, Filter and Hook may be nil.
	Users  *Users
	Keys   *Keys
	Filter Filter
	Hook   *Hook
}

// Pass checks a request against its tags and takes it through the gate, which may replace its content. Unless it
// returns an error, the operation is to be run for the caller that it returns. The backend, acting as a user,
// is held to that user's teams and blocks and to the filters.
func (g *Gate) Pass(ctx context.Context, op *api.Operation, caller api.Caller, rights *session.Rights, request any) (api.Caller, error) {
	caller, err := op.Validate(caller, request)
	if err == nil && caller.Key != nil {
		err = g.Keys.checkKey(ctx, caller.Key, op, request)
	}
	if err != nil || caller.User == "" {
		return caller, err
	}
	p := passage{op: op, caller: caller, rights: rights, request: request}
	if err := g.checkUsers(ctx, &p); err != nil {
		return caller, err
	}
	if p.Refusal == nil {
		p.Refusal = g.checkContent(ctx, &p)
	}
	if p.Refusal == nil && len(p.reached) > 0 && !caller.Admin {
		if err := g.Users.countStrangers(ctx, &p); err != nil {
			return caller, err
		}
	}
	if p.Refusal != nil && !op.Resendable {
		return caller, p.Refusal
	}
	if p.Refusal != nil || p.Unwelcome != nil || p.Original != nil || p.Stored != nil {
		caller.Vetting = new(p.Vetting)
	}
	return caller, nil
}

// passage is one request on its way through the gate.
type passage struct {
	api.Vetting
	op      *api.Operation
	caller  api.Caller
	rights  *session.Rights
	request any
	// soFar is the stored text that the request continues.
	soFar string
	// reached are the users whom it would write to outside a chat, or put in a group unasked.
	reached []string
}

// Judges reports whether Pass shows an operation's requests to the filters or the hook.
func (g *Gate) Judges(op *api.Operation, caller api.Caller) bool {
	return g.filters(op) || g.Hook.Asks(op, caller)
}

func (g *Gate) filters(op *api.Operation) bool {
	return g.Filter != nil && len(op.Declaration.Texts) > 0 && g.Filter.Active()
}

func (g *Gate) checkContent(ctx context.Context, p *passage) (refusal error) {
	if !g.Judges(p.op, p.caller) {
		return nil
	}
	if read := p.op.Declaration.SoFar; read != nil {
		if p.soFar, refusal = read(ctx, p.caller, p.request, g.Hook.Asks(p.op, p.caller)); refusal != nil {
			return refusal
		}
	}
	if g.filters(p.op) {
		refusal = g.filter(ctx, p)
	}
	if refusal == nil && g.Hook.Asks(p.op, p.caller) {
		refusal = g.Hook.vet(ctx, p)
	}
	return refusal
}

func (g *Gate) filter(ctx context.Context, p *passage) (refusal error) {
	w := Writing{Op: session.NameOf(p.op), Caller: p.caller, Request: p.request}
	var values []reflect.Value
	for _, field := range p.op.Declaration.Texts {
		values = field.Strings(values, p.request)
		for _, value := range values[len(w.Texts):] {
			w.Texts = append(w.Texts, Text{Field: field.Name, SoFar: p.soFar, Value: value.String()})
		}
	}
	if len(values) == 0 {
		return nil
	}
	if p.Stored, refusal = g.Filter.Judge(ctx, w); refusal != nil {
		return refusal
	}
	for i, text := range w.Texts {
		if text.Value != values[i].String() || text.MaskSoFar > 0 {
			p.MaskSoFar = text.MaskSoFar
			if err := p.keepOriginal(); err != nil {
				return err
			}
			values[i].SetString(text.Value)
		}
	}
	return nil
}

// keepOriginal is called before any content is replaced, since a resend is known by what the client sent.
func (p *passage) keepOriginal() (err error) {
	if p.Original == nil {
		p.Original, err = asSent(p.request)
	}
	return err
}
