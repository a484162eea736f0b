package redis

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/timeline"
)

//go:embed inbox.lua
var inboxScript string

// pushChunk bounds how long one push keeps Redis from its other clients.
const pushChunk = 256

type inboxes struct {
	client *Client
	script *goredis.Script
}

// Inboxes returns the readers' inboxes that all nodes share.
func (c *Client) Inboxes() inbox.Store { return inboxes{c, goredis.NewScript(inboxScript)} }

func (c *Client) inboxKey(feed, user string) string {
	return c.parts[c.partOf(user)].prefix + "inbox:" + feed + ":" + user
}

func (s inboxes) run(ctx context.Context, op, feed string, users []string, arguments ...any) *goredis.Cmd {
	keys, all := s.call(op, feed, users, arguments)
	return s.script.Run(ctx, s.client.rdb, keys, all...)
}

// call returns the script's keys and arguments.
func (s inboxes) call(op, feed string, users []string, arguments []any) (keys []string, all []any) {
	keys = make([]string, len(users))
	for i, user := range users {
		keys[i] = s.client.inboxKey(feed, user)
	}
	return keys, append([]any{op, inbox.Cap, inbox.Life.Milliseconds()}, arguments...)
}

func pack[T ~uint64](numbers ...T) []byte {
	packed := make([]byte, 0, 8*len(numbers))
	for _, n := range numbers {
		packed = binary.BigEndian.AppendUint64(packed, uint64(n))
	}
	return packed
}

const historyBytes = 16

// history returns the start of the master_replid of the server that holds an inbox. That changes on a restart and
// on a promotion, so an inbox from a restored snapshot or a stale replica, which may lack pushes, counts as missing.
func (s inboxes) history(ctx context.Context, name inbox.Name) (string, error) {
	return s.client.parts[s.client.partOf(name.User)].history(ctx)
}

func (c *Client) history(ctx context.Context) (string, error) {
	server, err := c.primary(ctx)
	if err != nil {
		return "", err
	}
	return historyIn(server.Info(ctx, "replication"))
}

// primary returns the server that holds a part's keys.
func (c *Client) primary(ctx context.Context) (goredis.Cmdable, error) {
	if cluster, ok := c.rdb.(*goredis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, c.prefix)
	}
	return c.rdb, nil
}

func historyIn(answer *goredis.StringCmd) (string, error) {
	info, err := answer.Result()
	if _, id, _ := strings.Cut(info, "master_replid:"); len(id) >= historyBytes {
		return id[:historyBytes], nil
	}
	return "", cmp.Or(err, errors.New("the answer to INFO replication has no master_replid"))
}

// read returns an inbox, and the history of its server. That is asked second, so that a restart between the two is noticed.
func (s inboxes) read(ctx context.Context, name inbox.Name, arguments ...any) (packed, history string, err error) {
	server, err := s.client.parts[s.client.partOf(name.User)].primary(ctx)
	if err != nil {
		return "", "", err
	}
	keys, all := s.call("read", name.Feed, []string{name.User}, arguments)
	pipeline := server.Pipeline()
	box, info := s.script.EvalSha(ctx, pipeline, keys, all...), pipeline.Info(ctx, "replication")
	_, err = pipeline.Exec(ctx)
	if _, refused := errors.AsType[goredis.Error](err); refused {
		// Unlike a pipeline to one server, run loads the script and follows a slot that has moved.
		if packed, err = s.run(ctx, "read", name.Feed, []string{name.User}, arguments...).Text(); err == nil {
			history, err = s.history(ctx, name)
		}
		return packed, history, err
	}
	if packed, err = box.Text(); err == nil {
		history, err = historyIn(info)
	}
	return packed, history, err
}

func (s inboxes) Read(ctx context.Context, name inbox.Name, version uint64, before timeline.ID, limit int) (inbox.Window, bool, error) {
	packed, history, err := s.read(ctx, name, pack(version), pack(before), limit)
	if err != nil || len(packed) < historyBytes+8 || history != packed[:historyBytes] {
		return inbox.Window{}, false, err
	}
	packed = packed[historyBytes:]
	w := inbox.Window{Floor: timeline.RowID(packed[:8])}
	for ; len(packed) >= 16; packed = packed[:len(packed)-8] {
		w.IDs = append(w.IDs, timeline.RowID(packed))
	}
	return w, true, nil
}

func (s inboxes) Begin(ctx context.Context, name inbox.Name) (uint64, error) {
	history, err := s.history(ctx, name)
	if err != nil {
		return 0, err
	}
	ticket := rand.Uint64() | 1 // 0 is the ticket of a complete inbox
	return ticket, s.run(ctx, "begin", name.Feed, []string{name.User}, history, pack(ticket)).Err()
}

func (s inboxes) Complete(ctx context.Context, name inbox.Name, ticket, version uint64, built inbox.Window) error {
	fields := append(slices.Clone(built.IDs), built.Floor)
	slices.Reverse(fields)
	return s.run(ctx, "complete", name.Feed, []string{name.User}, pack(ticket), pack(version), pack(fields...)).Err()
}

func (s inboxes) Push(ctx context.Context, feed string, users []string, id timeline.ID, resting inbox.Treatment) (outcome inbox.Outcome, failure error) {
	treatment := [...]string{inbox.Feed: "feed", inbox.Skip: "skip", inbox.Drop: "drop"}[resting]
	for _, chunk := range s.chunks(users) {
		counts, err := s.run(ctx, "push", feed, chunk, pack(id), treatment, inbox.RestAfter.Milliseconds()).Int64Slice()
		if err != nil {
			failure = err
			continue // other parts may be up, and their readers trust their inboxes
		}
		outcome.Fed += int(counts[0])
		outcome.Resting += int(counts[1])
	}
	return outcome, failure
}

// chunks splits users into those that one call of the script can serve.
func (s inboxes) chunks(users []string) (chunks [][]string) {
	byPart := make([][]string, len(s.client.parts))
	for _, user := range users {
		part := s.client.partOf(user)
		byPart[part] = append(byPart[part], user)
	}
	for _, some := range byPart {
		chunks = slices.AppendSeq(chunks, slices.Chunk(some, pushChunk))
	}
	return chunks
}

func (s inboxes) Remove(ctx context.Context, name inbox.Name, ids []timeline.ID) error {
	return s.run(ctx, "remove", name.Feed, []string{name.User}, pack(ids...)).Err()
}
