package search

import (
	"strconv"
	"strings"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// subject names a message by its conversation and seq, or with no conversation, a post by its ID.
type subject struct {
	conv   string
	number uint64
}

func (sub subject) key() string { return sub.conv + " " + strconv.FormatUint(sub.number, 10) }

// subjectOf is the inverse of key. Any other text names nothing that exists.
func subjectOf(key string) subject {
	space := strings.LastIndexByte(key, ' ')
	number, _ := strconv.ParseUint(key[space+1:], 10, 64)
	return subject{key[:max(space, 0)], number}
}

// The scopes of posts. A message's is the name of a conversation.

func publicScope(team string) string {
	if team == account.Pool {
		return "posts"
	}
	return "posts:" + team
}

func momentsScope(author string) string { return "moments:" + author }

// The terms that no text has.
func fromTerm(user string) string   { return "@" + user }
func threadTerm(conv string) string { return "#" + conv }

// partyTerm is on the messages of a user's direct chats, and messageTerm on all messages.
func partyTerm(user string) string { return "=" + user }

const messageTerm = "!message"

// teamPostTerm is on the public posts of all named teams, for a user who is in every team.
const teamPostTerm = "!team"

// content is what is searched of a message or a post. It is zero for one that is gone.
type content struct {
	subject subject
	id      timeline.ID
	created api.Time
	author  string
	scope   conversation.Scope
	texts   []string
	// marks are further terms, which no text has.
	marks []string
}

func (sub subject) content(s timeline.Source) content {
	if sub.conv == "" {
		return postContent(feed.ContentOf(s, timeline.ID(sub.number)))
	}
	return messageContent(conversation.ContentOf(s, sub.conv, sub.number))
}

func contentAt(s timeline.Source, row timeline.Write) content {
	if m, isMessage := conversation.ContentAt(s, row.Key, row.Value); isMessage {
		return messageContent(m, true)
	}
	return postContent(feed.ContentAt(s, row.Key))
}

func messageContent(m conversation.Content, exists bool) content {
	if !exists {
		return content{}
	}
	marks := []string{messageTerm}
	if a, b, isDirect := relation.Parties(m.Scope.Conv); isDirect {
		marks = append(marks, partyTerm(a), partyTerm(b))
	}
	return content{subject{m.Conv, m.Seq}, m.ID, api.TimeOf(m.CreatedAt), m.From, m.Scope, textsOf(m.Text, m.Attachments), marks}
}

func postContent(p feed.Content, exists bool) content {
	if !exists {
		return content{}
	}
	scope := conversation.Scope{Conv: publicScope(p.Team)}
	var marks []string
	if !p.Public {
		scope.Conv = momentsScope(p.Author)
	} else if p.Team != account.Pool {
		marks = []string{teamPostTerm}
	}
	return content{subject{number: uint64(p.ID)}, p.ID, api.TimeOf(p.ID.Time()), p.Author, scope, textsOf(p.Text, p.Attachments), marks}
}

func textsOf(text string, attachments []api.Attachment) []string {
	texts := []string{text}
	for _, a := range attachments {
		texts = append(texts, a.Name)
	}
	return texts
}

// document returns what is indexed of some content, and false if it has no words.
func (c content) document() (words.Document, bool) {
	terms := words.Terms(c.texts...)
	if len(terms) == 0 {
		return words.Document{}, false
	}
	terms = append(append(terms, fromTerm(c.author)), c.marks...)
	if inThread := c.subject.conv != "" && c.subject.conv != c.scope.Conv; inThread {
		terms = append(terms, threadTerm(c.subject.conv))
	}
	sortKey := words.SortKey{Time: max(int64(c.created), 0), Tie: int64(c.id.Rank())}
	return words.Document{Hit: words.Hit{Key: c.subject.key(), SortKey: sortKey}, Scope: c.scope.Conv, Seq: c.scope.Seq, Terms: terms}, true
}
