package importfile

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// Kind is what a line seems to hold.
type Kind uint8

// The kinds. Group is also that of a channel's line.
const (
	// Unreadable is a line whose place among the others cannot be told: its conversation, author or time is unknown.
	Unreadable Kind = iota
	User
	Group
	Message
	Post
)

// Line is one that is not blank.
type Line struct {
	// Number is its place in the file, and Order its place in the import. Both start at 1.
	Number, Order int
	Kind          Kind
	// Chain names the lines that must be stored in order: a conversation's, or an author's posts. It may be empty.
	Chain string
	// Text has no space around it. It is nil if the line is too long, which ErrTooLong explains.
	Text []byte
}

// ErrTooLong is what is wrong with a Line that has no Text.
var ErrTooLong = problem.TooLarge.Errorf("a line may be at most %d KiB: write one JSON object a line", api.MaxJSONBytes>>10)

// WhyUnreadable returns what is wrong with a line of that kind.
func (l Line) WhyUnreadable() error {
	_, err := glance(l.Text)
	return err
}

// glance finds a line's place. Whatever else is wrong with it is for the importer to say.
func glance(line []byte) (e entry, err error) {
	var has struct {
		User      jsontext.Value `json:"user"`
		Teams     jsontext.Value `json:"teams"`
		Message   jsontext.Value `json:"message"`
		From      jsontext.Value `json:"from"`
		To        jsontext.Value `json:"to"`
		Group     jsontext.Value `json:"group"`
		Channel   jsontext.Value `json:"channel"`
		Post      jsontext.Value `json:"post"`
		Author    jsontext.Value `json:"author"`
		CreatedAt jsontext.Value `json:"created_at"`
	}
	if json.Unmarshal(line, &has, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) != nil || line[0] != '{' {
		return e, whyMalformed(line)
	}
	id := func(field string, value jsontext.Value) string {
		text := textOf(value)
		if text == "" && isGiven(value) && value.Kind() != '"' {
			err = cmp.Or(err, problem.Invalid.Errorf("%s must be a string or a number", field))
		}
		err = cmp.Or(err, api.CheckID(field, text))
		return text
	}
	switch {
	case has.Message != nil || has.From != nil:
		e.kind = Message
	case has.Post != nil || has.Author != nil:
		e.kind, e.chain = Post, "posts\x00"+id("author", has.Author)
	case has.Group != nil || has.Channel != nil:
		e.kind = Group
	case has.User == nil:
		return e, problem.Invalid.Errorf("a line must have one of user, group, channel, message and post")
	case has.Teams != nil: // which decide whose the user's posts are
		return entry{kind: User, chain: "posts\x00" + textOf(has.User)}, nil
	default:
		return entry{kind: User}, nil
	}
	switch to, group, channel := isGiven(has.To), isGiven(has.Group), isGiven(has.Channel); {
	case e.kind == Post:
	case to && !group && !channel:
		a, b := id("from", has.From), id("to", has.To)
		e.chain = "chat\x00" + min(a, b) + "\x00" + max(a, b)
	case group && !to && !channel:
		e.chain = "group\x00" + id("group", has.Group)
	case channel && !to && !group:
		e.chain = "channel\x00" + id("channel", has.Channel)
	default:
		err = problem.Invalid.Errorf("give exactly one of to, group and channel")
	}
	if err == nil && e.kind != Group {
		e.createdAt, err = parseTime("created_at", has.CreatedAt)
	}
	if err != nil {
		return entry{}, err
	}
	return e, nil
}

func whyMalformed(line []byte) error {
	switch {
	case line == nil:
		return ErrTooLong
	case line[0] != '{':
		return problem.Invalid.Errorf(`a line must be one JSON object, such as {"user": "alice", "follows": "bob"}`)
	case bytes.Contains(line, []byte("}\r{")):
		return problem.Invalid.Errorf("lines must end in LF or CRLF, not in CR alone")
	}
	return cmp.Or(api.Decode(line, new(jsontext.Value)), problem.Invalid.Errorf("malformed JSON"))
}

func isGiven(value jsontext.Value) bool {
	return value != nil && string(value) != "null" && string(value) != `""`
}

// textOf returns a string, or a number as it is written. It is empty for anything else.
func textOf(value jsontext.Value) string {
	if value.Kind() == '0' {
		return string(value)
	}
	text, err := jsontext.AppendUnquote(nil, value)
	if err != nil {
		return ""
	}
	return string(text)
}

const localTime = "2006-01-02T15:04:05"

// parseTime takes RFC 3339 and the spellings that databases print, from 1970 until now.
func parseTime(field string, value jsontext.Value) (api.Time, error) {
	if !isGiven(value) {
		return 0, problem.Invalid.Errorf("%s is required", field)
	}
	text := strings.ToUpper(textOf(value))
	if date, clock, spaced := strings.Cut(text, " "); spaced && len(date) == len(time.DateOnly) {
		text = date + "T" + clock
	}
	for _, offset := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
		switch at, err := time.Parse(localTime+offset, text); {
		case err != nil:
		case api.TimeOf(at) <= 1:
			return 0, problem.Invalid.Errorf("%s must be after the start of 1970", field)
		case at.After(time.Now()):
			return 0, problem.Invalid.Errorf("%s is in the future; check its time zone", field)
		default:
			return api.TimeOf(at), nil
		}
	}
	if _, err := time.Parse(localTime, text); err == nil {
		return 0, problem.Invalid.Errorf("%s has no offset from UTC: end it with Z, or with one such as +02:00", field)
	}
	return 0, problem.Invalid.Errorf("%s must be a time such as 2021-04-15T14:56:01Z, and is %s", field, api.Quote(cmp.Or(textOf(value), string(value))))
}

// idFields hold IDs, alone or within an array or an object.
var idFields = []string{
	"user", "follows", "friend", "blocks", "teams", "team", "group", "channel", "members", "owner", "admins", "read",
	"message", "from", "to", "thread", "reply_to", "mentions", "reactions", "post", "author",
}

// Decode is api.Decode for a line, whose IDs may be numbers and whose times may have other spellings.
func Decode(line []byte, into any) error {
	if api.Decode(line, into) == nil {
		return nil
	}
	strict, err := respell(line)
	if err != nil {
		return err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return api.Decode(strict, into)
}

// respell writes a line's IDs and times as the API takes them, and leaves all else byte for byte.
func respell(line []byte) (strict []byte, _ error) {
	tokens, copied, field := jsontext.NewDecoder(bytes.NewBuffer(line)), 0, ""
	for {
		token, err := tokens.ReadToken()
		if err != nil { // the end, or a mistake that decoding will explain
			return append(strict, line[copied:]...), nil
		}
		_, read := tokens.StackIndex(tokens.StackDepth())
		atTop, end := tokens.StackDepth() == 1, int(tokens.InputOffset())
		switch {
		case token.Kind() == '"' && atTop && read%2 == 1:
			field = token.String()
		case token.Kind() == '0' && slices.Contains(idFields, field):
			number := token.String()
			strict, copied = append(append(strict, line[copied:end-len(number)]...), `"`+number+`"`...), end
		case token.Kind() == '"' && atTop && (field == "created_at" || field == "edited_at"):
			start := bytes.LastIndexByte(line[:end-1], '"')
			at, err := parseTime(field, line[start:end])
			if err != nil {
				return nil, err
			}
			strict, copied = at.AppendJSON(append(strict, line[copied:start]...)), end
		}
	}
}
