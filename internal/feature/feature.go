// Package feature gathers what the server needs from its list of features.
package feature

import (
	"io"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/lifecycle"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user/personal"
)

// List holds features. Each is one value, with those of these methods that it needs:
//
//	Operations() []api.Operation  its rows of the gateway's table
//	Events() []api.Event          the types of event that it carries, for the OpenAPI document
//	Rules() check.Rules           what imserver check knows of its records
//	Personal() []personal.Part    what erasure and export know of them
//	Start() (stop func())         its background work, which runs while the writers do
//	Close() error, or Close()     called once the writers have stopped
//
// Bare check.Rules stand for a feature that has nothing else.
type List []any

// Operations returns the gateway's table.
func (l List) Operations() (table []api.Operation) {
	for _, f := range l {
		if f, ok := f.(interface{ Operations() []api.Operation }); ok {
			table = append(table, f.Operations()...)
		}
		if f, ok := f.(interface{ Events() []api.Event }); ok {
			table = append(table, api.Announce(f.Events()...))
		}
	}
	return table
}

// Rules returns every feature's rules. A feature with WatchRepairs learns of repairs to those before it.
func (l List) Rules() (all []check.Rules) {
	for _, f := range l {
		if f, ok := f.(interface{ WatchRepairs(check.Rules) check.Rules }); ok {
			for i := range all {
				all[i] = f.WatchRepairs(all[i])
			}
		}
		switch f := f.(type) {
		case interface{ Rules() check.Rules }:
			all = append(all, f.Rules())
		case check.Rules:
			all = append(all, f)
		}
	}
	return all
}

// Personal returns the parts of a user's data, in the order that they are erased and exported.
func (l List) Personal() (parts []personal.Part) {
	for _, f := range l {
		if f, ok := f.(interface{ Personal() []personal.Part }); ok {
			parts = append(parts, f.Personal()...)
		}
	}
	return parts
}

// Schedule has the features started and closed with a server.
func (l List) Schedule(steps *lifecycle.Steps) {
	for _, f := range l {
		if f, ok := f.(interface{ Start() func() }); ok {
			steps.OnStart(f.Start)
		}
		switch f := f.(type) {
		case io.Closer:
			steps.OnClose(f.Close)
		case interface{ Close() }:
			steps.OnStop(f.Close)
		}
	}
}
