// Package source turns other services' exports into the lines of an import.
//
// A source reads its export in any order, and hands over users, conversations and entries. The entries are
// sorted on disk twice: by message, which brings each its reactions, edits and deletion, and then by conversation
// and time, which shows whether what a message refers to has survived. So memory goes by users, memberships and
// threads, and not by messages. No line refers to a message that is left out, since one failed line would hold
// back the rest of its conversation.
package source

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/kyokomi/emoji/v2"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/user/account"
)

// Options say which service an export is of, and where it goes.
type Options struct {
	From string
	// Team, unless empty, has all of it. Prefix starts every user ID and key.
	Team, Prefix string
}

// Losses counts what could not be carried over, by kind.
type Losses map[string]int

// String has a line for each kind, the commonest first.
func (l Losses) String() string {
	var lines strings.Builder
	for _, kind := range slices.SortedFunc(maps.Keys(l), func(a, b string) int { return cmp.Or(l[b]-l[a], cmp.Compare(a, b)) }) {
		fmt.Fprintf(&lines, "%8d  %s\n", l[kind], kind)
	}
	return lines.String()
}

// converter is the state of one conversion.
type converter struct {
	Options
	losses    Losses
	out       *bufio.Writer
	cancelled func() error
	// add takes an entry to be sorted.
	add           func(entry)
	conversations map[string]*conversation
	// referred has the messages that others reply to.
	referred map[string]bool
	// err is the first failure to write.
	err error
}

// Lines returns the lines to import for the file at path, which input reads. With no From those are the file's own,
// unless its start shows that it is something else. The losses are counted once the lines have been read to their end.
func Lines(ctx context.Context, o Options, path string, input io.Reader) (io.ReadCloser, Losses, error) {
	lines, converted := io.Pipe()
	c := &converter{
		Options: o, losses: Losses{}, out: bufio.NewWriter(converted), cancelled: ctx.Err,
		conversations: map[string]*conversation{}, referred: map[string]bool{},
	}
	read, known := map[string]func(string, io.Reader) error{"slack": c.readSlack, "stream": c.readStream}[o.From]
	switch {
	case o == Options{}:
		own, err := expect("", input)
		return io.NopCloser(own), nil, err
	case !known:
		return nil, nil, errors.New("give --from slack or --from stream, which --team and --prefix need")
	case o.Team != "" && (o.Team == account.EveryTeam || api.CheckID("team", o.Team) != nil):
		return nil, nil, fmt.Errorf("--team %q cannot name a team", o.Team)
	}
	go func() { converted.CloseWithError(c.convert(ctx, func() error { return read(path, input) })) }()
	return lines, c.losses, nil
}

func (c *converter) convert(ctx context.Context, read func() error) error {
	byID := sorted(ctx, func(e entry) string { return strconv.Quote(e.Message.ID) }, func(add func(entry)) error {
		c.add = add
		return read()
	})
	byTime := sorted(ctx, entry.place, func(add func(entry)) error { return c.amend(byID, add) })
	for e, err := range byTime {
		if err != nil {
			return err
		}
		c.writeMessage(e)
	}
	for _, key := range slices.Sorted(maps.Keys(c.conversations)) {
		c.writeConversation(c.conversations[key])
	}
	return cmp.Or(c.err, c.out.Flush())
}

// lenient lets through what exports do contain, such as half of a surrogate pair.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), json.Deterministic(true))

func (c *converter) write(line any) {
	if c.err == nil {
		c.err = json.MarshalWrite(c.out, line, lenient)
	}
	if c.err == nil {
		c.err = c.out.WriteByte('\n')
	}
}

// maxRecordBytes bounds the memory that one record of an export can take.
const maxRecordBytes = 64 << 20

// eachRecord reads the items of a JSON array, or values that follow one another.
func eachRecord[T any](c *converter, input io.Reader, visit func(T) error) error {
	limited := &io.LimitedReader{R: api.Text(input), N: maxRecordBytes}
	decoder := jsontext.NewDecoder(limited, lenient)
	for number := 1; ; number++ {
		limited.N = maxRecordBytes
		for kind := decoder.PeekKind(); kind == ']' || kind == '[' && decoder.StackDepth() == 0; kind = decoder.PeekKind() {
			if _, err := decoder.ReadToken(); err != nil {
				return err
			}
		}
		var record T
		err := json.UnmarshalDecode(decoder, &record)
		if errors.Is(err, io.EOF) && limited.N > 0 {
			return nil
		}
		if err = cmp.Or(err, c.cancelled()); err == nil {
			err = visit(record)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", number, err)
		}
	}
}

// id is what a user or a conversation of the export is called here.
func (c *converter) id(old string) string {
	if old == "" {
		return ""
	}
	return c.Prefix + old
}

func (c *converter) ids(old []string) (ids []string) {
	for _, one := range old {
		if one != "" {
			ids = append(ids, c.id(one))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(ids)))
}

// emojiNamed returns the emoji that has a short name, such as tada or +1::skin-tone-3.
func emojiNamed(name string) (_ string, known bool) {
	name, tone, _ := strings.Cut(name, "::")
	found := strings.TrimSpace(emoji.Emojize(":" + name + ":"))
	if strings.Contains(found, ":") {
		return "", false
	}
	if modifier := emoji.CodeMap()[":"+tone+":"]; modifier != "" { // which follows the first character, in place of U+FE0F
		first := string([]rune(found)[0])
		found = first + modifier + strings.TrimPrefix(found[len(first):], "\uFE0F")
	}
	return found, true
}
