package importer

import (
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
	importfile.Line
	err error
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
	l := &line{Line: from}
	b.lines, b.bytes = append(b.lines, l), b.bytes+len(l.Text)
	switch from.Kind {
	case importfile.Unreadable:
		l.err = l.WhyUnreadable()
	case importfile.User:
		b.users = appendParsed(b.users, l)
	case importfile.Group:
		b.groups = appendParsed(b.groups, l)
	case importfile.Message:
		b.messages = appendParsed(b.messages, l)
	case importfile.Post:
		b.posts = appendParsed(b.posts, l)
	}
}

// Check returns what is wrong with a line, as far as that can be told without a store.
func Check(l importfile.Line) error {
	var b batch
	b.add(l)
	return b.lines[0].err
}

func appendParsed[T item](all []parsed[T], l *line) []parsed[T] {
	p := parsed[T]{line: l}
	l.err = importfile.Decode(l.Text, &p.item)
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

// refuse sets the errors of the first lines, and reports whether there were any.
func refuse[T item](j *job, all []parsed[T], refusals []*problem.Error) (some bool) {
	for i, refusal := range refusals {
		if refusal != nil {
			all[i].err, some = refusal, true
			j.holds.Fail(all[i].Line)
		}
	}
	return some
}

func withoutHeld[T item](j *job, all []parsed[T]) []parsed[T] {
	return slices.DeleteFunc(all, func(p parsed[T]) bool { return j.holds.Has(p.Line) })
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
func (j *job) store(ctx context.Context, b *batch) (created int, err error) {
	if err := b.refuseErased(ctx, j.DB); err != nil {
		return 0, err
	}
	for _, l := range b.lines {
		if l.err != nil {
			j.holds.Fail(l.Line)
		}
	}
	b.groups, b.messages, b.posts = withoutHeld(j, b.groups), withoutHeld(j, b.messages), withoutHeld(j, b.posts)
	created, err = j.Relations.ImportUsers(ctx, j.mode, itemsOf(b.users), slices.Concat(usersOf(b.groups), usersOf(b.messages), usersOf(b.posts)))
	if err != nil {
		return 0, err
	}
	refusals, err := j.Relations.ImportRelations(ctx, j.mode, itemsOf(b.users))
	refuse(j, b.users, refusals)
	if err == nil {
		err = storeByShard(ctx, j, b.groups, j.Chat.ImportGroups)
	}
	if err == nil {
		err = storeByShard(ctx, j, b.messages, j.Chat.ImportMessages)
	}
	if err == nil {
		err = storeByShard(ctx, j, b.posts, j.Feeds.ImportPosts)
	}
	return created, err
}

type slotted interface {
	item
	Slot() timeline.Slot
}

// storeRun takes some items of one shard. It may stop early, and answers for as many as it took: at least one.
type storeRun[T any] func(context.Context, importfile.Mode, []T) (refusals []*problem.Error, _ error)

// storeByShard works on all shards at once. It keeps each slot's items in order and together, so that a
// commit touches few conversations.
func storeByShard[T slotted](ctx context.Context, j *job, all []parsed[T], store storeRun[T]) error {
	bySlot := map[timeline.Slot][]parsed[T]{}
	for _, p := range withoutHeld(j, all) {
		slot := p.item.Slot()
		bySlot[slot] = append(bySlot[slot], p)
	}
	byShard := make([][]parsed[T], j.DB.Shards())
	for slot := range timeline.Slot(timeline.Slots) {
		shard := slot.Shard(len(byShard))
		byShard[shard] = append(byShard[shard], bySlot[slot]...)
	}
	var shards errgroup.Group
	for _, rest := range byShard {
		shards.Go(func() error {
			for len(rest) > 0 {
				refusals, err := store(ctx, j.mode, itemsOf(firstRun(rest)))
				if err := cmp.Or(err, ctx.Err()); err != nil {
					return err
				}
				failed := refuse(j, rest, refusals)
				if rest = rest[len(refusals):]; failed && !j.holds.Off {
					rest = withoutHeld(j, rest)
				}
			}
			return nil
		})
	}
	return shards.Wait()
}

func firstRun[T item](all []parsed[T]) []parsed[T] {
	taken, size := 0, 0
	for ; taken < min(len(all), runLines) && size < runBytes; taken++ {
		size += len(all[taken].Text)
	}
	return all[:taken]
}
