package importer

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user"
	"github.com/imserver/imserver/user/account"
)

// A run is the lines of one command. These limits bound how long it holds a writer.
const runLines, runBytes = 512, 512 << 10

// line is the outcome of one line of the file. err is nil unless it was refused.
type line struct {
	number, bytes int
	err           error
}

// item is what a feature makes of a line. It may have a method Check() error, for what its tags cannot say.
type item interface {
	// Users returns all whom it names.
	Users() []string
}

type parsed[T item] struct {
	*line
	item T
}

// batch is some lines, and the items of those that are well formed.
type batch struct {
	lines []*line
	bytes int

	users    []parsed[user.ImportedLine]
	groups   []parsed[conversation.ImportedGroup]
	messages []parsed[conversation.ImportedMessage]
	posts    []parsed[feed.ImportedPost]
}

func (b *batch) add(from importfile.Line) {
	l := &line{number: from.Number, bytes: len(from.Text)}
	b.lines, b.bytes = append(b.lines, l), b.bytes+l.bytes
	switch from.Kind {
	case importfile.User:
		b.users = appendParsed(b.users, l, from.Text)
	case importfile.Group:
		b.groups = appendParsed(b.groups, l, from.Text)
	case importfile.Message:
		b.messages = appendParsed(b.messages, l, from.Text)
	case importfile.Post:
		b.posts = appendParsed(b.posts, l, from.Text)
	}
}

func appendParsed[T item](all []parsed[T], l *line, text []byte) []parsed[T] {
	p := parsed[T]{line: l}
	l.err = decode(text, &p.item)
	if l.err == nil {
		l.err = api.Validate(&p.item)
	}
	if checker, ok := any(&p.item).(interface{ Check() error }); ok && l.err == nil {
		l.err = checker.Check()
	}
	if l.err != nil {
		return all
	}
	return append(all, p)
}

func decode(text []byte, into any) error {
	switch {
	case text == nil:
		return importfile.ErrTooLong
	case text[0] != '{':
		return problem.Invalid.Errorf(`a line must be one JSON object, such as {"user": "alice", "follows": "bob"}`)
	}
	err := api.Decode(text, into)
	if err != nil && bytes.Contains(text, []byte("}\r{")) {
		return problem.Invalid.Errorf("lines must end in LF or CRLF, not in CR alone")
	}
	return err
}

func itemsOf[T item](all []parsed[T]) []T {
	items := make([]T, len(all))
	for i, p := range all {
		items[i] = p.item
	}
	return items
}

func usersOf[T item](all []parsed[T]) (users []string) {
	for _, p := range all {
		users = append(users, p.item.Users()...)
	}
	return users
}

// refuse sets the errors of the first lines.
func refuse[T item](all []parsed[T], refusals []*problem.Error) {
	for i, refusal := range refusals {
		if refusal != nil {
			all[i].err = refusal
		}
	}
}

// refuseErased takes out the items that name an erased user, so that an old file cannot bring one back.
func (b *batch) refuseErased(ctx context.Context, db *timeline.DB) error {
	users := slices.Concat(usersOf(b.users), usersOf(b.groups), usersOf(b.messages), usersOf(b.posts))
	slices.Sort(users)
	users = slices.Compact(users)
	keys := make([]timeline.Key, len(users))
	for i, name := range users {
		keys[i] = account.TombstoneKey(name)
	}
	tombstones, err := db.Get(ctx, keys...)
	erased := map[string]bool{}
	for i, tombstone := range tombstones {
		if tombstone != nil {
			erased[users[i]] = true
		}
	}
	if len(erased) > 0 {
		b.users, b.groups = without(b.users, erased), without(b.groups, erased)
		b.messages, b.posts = without(b.messages, erased), without(b.posts, erased)
	}
	return err
}

func without[T item](all []parsed[T], erased map[string]bool) []parsed[T] {
	return slices.DeleteFunc(all, func(p parsed[T]) bool {
		for _, name := range p.item.Users() {
			if erased[name] {
				p.err = account.Erased(name)
			}
		}
		return p.err != nil
	})
}

// store sets the error of each line that is refused, and returns how many users it made.
func (im *Importer) store(ctx context.Context, b *batch) (created int, err error) {
	if err := b.refuseErased(ctx, im.DB); err != nil {
		return 0, err
	}
	created, err = im.Relations.ImportUsers(ctx, itemsOf(b.users), slices.Concat(usersOf(b.groups), usersOf(b.messages), usersOf(b.posts)))
	if err != nil {
		return 0, err
	}
	refusals, err := im.Relations.ImportRelations(ctx, itemsOf(b.users))
	refuse(b.users, refusals)
	if err == nil {
		err = storeByShard(ctx, im.DB, b.groups, im.Chat.ImportGroups)
	}
	if err == nil {
		err = storeByShard(ctx, im.DB, b.messages, im.Chat.ImportMessages)
	}
	if err == nil {
		err = storeByShard(ctx, im.DB, b.posts, im.Feeds.ImportPosts)
	}
	return created, err
}

type slotted interface {
	item
	Slot() timeline.Slot
}

// storeRun takes some items of one shard. It may stop early, and answers for as many as it took: at least one.
type storeRun[T any] func(context.Context, []T) (refusals []*problem.Error, _ error)

// storeByShard works on all shards at once. It keeps each slot's items in order and together, so that a
// commit touches few conversations.
func storeByShard[T slotted](ctx context.Context, db *timeline.DB, all []parsed[T], store storeRun[T]) error {
	bySlot := map[timeline.Slot][]parsed[T]{}
	for _, p := range all {
		slot := p.item.Slot()
		bySlot[slot] = append(bySlot[slot], p)
	}
	byShard := make([][]parsed[T], db.Shards())
	for slot := range timeline.Slot(timeline.Slots) {
		shard := slot.Shard(len(byShard))
		byShard[shard] = append(byShard[shard], bySlot[slot]...)
	}
	var shards errgroup.Group
	for _, rest := range byShard {
		shards.Go(func() error {
			for len(rest) > 0 {
				refusals, err := store(ctx, itemsOf(firstRun(rest)))
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				refuse(rest, refusals)
				rest = rest[len(refusals):]
			}
			return nil
		})
	}
	return shards.Wait()
}

func firstRun[T item](all []parsed[T]) []parsed[T] {
	taken, size := 0, 0
	for ; taken < min(len(all), runLines) && size < runBytes; taken++ {
		size += all[taken].bytes
	}
	return all[:taken]
}
