package api

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Verb says what an operation does to the users whom a field names. The gate decides from it, before the
// handler runs. A user is hidden from a caller with whom they share no team, and unless a verb says otherwise,
// a hidden user and an ID that nobody has get the same not_found.
type Verb uint8

// The verbs for a field of user IDs.
const (
	// Sees reads about users, or acts on them in a way that needs no more than that.
	Sees Verb = iota + 1
	// Knows is Sees, but also takes a hidden user whom the caller has a relation with, or is shown in a
	// conversation: the request's own, if it has one. It is for removing, blocking and reporting.
	Knows
	// WritesTo puts something before users, which a block or their privacy may forbid.
	WritesTo
	// Invites puts users in a group or a channel, which a block or their privacy may forbid. See Caller.Unwelcome.
	Invites
	// Lists refuses nobody, not even an ID that nobody has. The IDs only choose among what the handler shows
	// the caller, or whom it tells, and it asks package reach about each of those.
	Lists
	// Meets refuses only a hidden user, so in the pool it takes an ID that nobody has yet.
	Meets
)

// The verbs for a field that names a conversation, or the other user of a direct chat. They speak of that user.
const (
	// ReadsIn reads, or changes what only the caller sees. A hidden user's chat stays open to it, if it has a message.
	ReadsIn Verb = Meets + 1 + iota
	// WritesIn is WritesTo for a chat and its threads. It leaves blocks and privacy to the chat's command, which
	// orders them with its messages, and can make a message request.
	WritesIn
	// Opens is WritesIn for a write that can begin a direct chat, which it may only if the caller is free to send.
	Opens
)

// IsForChats reports whether the verb is one of those for a conversation.
func (v Verb) IsForChats() bool { return v >= ReadsIn }

// Declaration is what the gate knows of an operation. Operation's methods fill it in.
type Declaration struct {
	// Given is set once the operation has said whom it names, even if that is nobody.
	Given bool
	Users []Naming
	Texts []Field
	// SoFar, if set, reads the text that the request's text continues. Unless whole is set, its end is enough.
	SoFar func(ctx context.Context, c Caller, request any, whole bool) (string, error)
	// ImpliedBy and Needs name other operations.
	ImpliedBy, Needs string
}

// Naming is a field that names users.
type Naming struct {
	Field
	Verb Verb
	when *Field
}

// Applies reports whether the naming holds for a request.
func (n *Naming) Applies(request any) bool {
	return n.when == nil || !member(reflect.ValueOf(request).Elem(), n.when.path[0]).IsZero()
}

// Names declares what the operation does to the users in some fields. A field within another is written as
// "visibility.only", and a conversation comes before its users. It panics if the request has no such field.
func (o Operation) Names(verb Verb, fields ...string) Operation {
	for _, name := range fields {
		o.Declaration.Users = append(slices.Clip(o.Declaration.Users), Naming{Field: o.field(name), Verb: verb})
	}
	return o.NamesNobody()
}

// When narrows the last field given to Names to the requests that give another, which is not within a third.
func (o Operation) When(field string) Operation {
	users := slices.Clone(o.Declaration.Users)
	users[len(users)-1].when = new(o.field(field))
	o.Declaration.Users = users
	return o
}

// NamesNobody declares that the request names no user and no conversation.
func (o Operation) NamesNobody() Operation { o.Declaration.Given = true; return o }

// Texts declares the fields that hold what a user writes for others to read, which the filters judge.
func (o Operation) Texts(fields ...string) Operation {
	for _, name := range fields {
		o.Declaration.Texts = append(slices.Clip(o.Declaration.Texts), o.field(name))
	}
	return o
}

// Continues declares that the request's text goes on from one that is stored, which soFar reads.
func (o Operation) Continues(soFar func(ctx context.Context, c Caller, request any, whole bool) (string, error)) Operation {
	o.Declaration.SoFar = soFar
	return o
}

// ImpliedBy declares that the operation would be a way round another, so it is hooked and locked with that one.
func (o Operation) ImpliedBy(name string) Operation { o.Declaration.ImpliedBy = name; return o }

// Needs declares that a token must also have the right to another operation.
func (o Operation) Needs(name string) Operation { o.Declaration.Needs = name; return o }

// DeclaredByTags gives an operation that has not said whom it names the declaration that its tags suggest:
// Meets for each user, and if it is a write, a text for each text and name.
func (o Operation) DeclaredByTags() Operation {
	if o.Declaration.Given {
		return o
	}
	for _, f := range o.undeclared() {
		if f.IsConv || f.format == "user" {
			o = o.Names(Meets, f.Name)
		} else {
			o = o.Texts(f.Name)
		}
	}
	return o.NamesNobody()
}

// CheckDeclaration refuses a user's operation that declares nothing, or less than its tags show.
func (o *Operation) CheckDeclaration() error {
	if o.Access == ForAdmin || o.Access == ForAnyone || o.Name == "" && o.Route == "" {
		return nil
	}
	if left := o.undeclared(); len(left) > 0 {
		return fmt.Errorf("%s %s does not declare its field %s: give it to Names or Texts", o.Name, o.Route, left[0].Name)
	}
	if !o.Declaration.Given {
		return fmt.Errorf("%s %s does not declare whom it names: call Names or NamesNobody", o.Name, o.Route)
	}
	return nil
}

// undeclared returns the fields that the tags mark as users, conversations or texts, and the declaration lacks.
func (o *Operation) undeclared() []Field {
	return slices.DeleteFunc(o.fields(), func(f Field) bool {
		isText := o.Writes() && (f.format == "text" || f.format == "name" && !strings.HasSuffix(f.Name, ".mime"))
		return !isText && !f.IsConv && f.format != "user" ||
			slices.ContainsFunc(o.Declaration.Users, func(n Naming) bool { return n.Name == f.Name }) ||
			slices.ContainsFunc(o.Declaration.Texts, func(text Field) bool { return text.Name == f.Name })
	})
}
