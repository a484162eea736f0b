package bench

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// An entry says how to make a request for some operations. Each is sent those fields that it takes of the usual
// content, of the state's and of the entry's own. The field "as" names who asks, if it is not the scene's user, and
// "by" who makes the requests before and after.
type entry struct {
	ops    string // separated by spaces
	on     *state
	with   fields
	before string // an operation that gives each request something to act on
	after  string // an operation that undoes each request, so that the state keeps its size
	needs  string // what a server may lack, for which the operations are skipped
}

var (
	aCall    = fields{"as": newcomer("caller"), "to": newcomer("callee")}
	aSpare   = fields{"user": spare}
	anEmoji  = fields{"emoji": cycle("e", 50)}
	aFilter  = fields{"name": unique, "action": "mask", "words": several(5000)}
	aRanking = fields{"name": unique, "score": "likes + 2 * comments"}
	aKey     = fields{"name": unique, "role": "metrics"}
)

const anyFiles = "a place for files"

// table has every operation of the server, some of them on several states.
var table = []entry{
	{ops: "health ready metrics openapi ping push.key user.me"},
	{ops: "user.update", with: fields{"custom": nil}},
	{ops: "token.refresh", with: fields{"token": func(t *trial) any { return t.token }}},
	{ops: "demo.login", with: aSpare, needs: "--demo"},
	{ops: "user.get admin.user.get admin.user.put admin.user.export admin.user.feed admin.token admin.push.test", with: fields{"user": someone}},
	{ops: "user.list presence.watch", with: fields{"id": several(500), "users": several(500)}},
	{ops: "user.search admin.user.list", with: fields{"q": word}},
	{ops: "user.erase", with: fields{"as": newcomer("leaver")}, needs: "--self-erasure"},
	{ops: "block.list", on: blocks},
	{ops: "block.add", on: blocks, with: aSpare, after: "block.remove"},
	{ops: "block.remove", on: blocks, with: aSpare, before: "block.add"},
	{ops: "device.list device.put", on: devices},
	{ops: "device.remove", on: devices, before: "device.put"},
	{ops: "file.upload", on: file, after: "file.delete", needs: anyFiles},
	{ops: "file.get file.thumbnail", on: file, before: "file.upload", after: "file.delete", needs: anyFiles},
	{ops: "file.delete", on: file, before: "file.upload", needs: anyFiles},

	{ops: "socket conversation.list admin.conversation.list", on: chats, with: fields{"user": myself}},
	{ops: "conversation.search", on: chats, with: fields{"q": word}},
	{ops: "search", on: chats, with: fields{"q": word}, needs: "--search"},
	{ops: "search", on: group, with: fields{"q": prose(1 << 10)}, needs: "--search"},
	{ops: "message.send", on: chats, with: fields{"to": someone, "mentions": nil}},
	{ops: "sync", on: direct},
	{ops: "report.create", on: group, with: fields{"as": someone}}, // one user may file only 50 a day
	{ops: "conversation.read conversation.delivered message.hide", on: direct, with: bare, before: "message.send"},
	{ops: "group.create channel.create", with: fields{"user": myself}, after: "member.remove"},
	{ops: "message.get message.edit receipt.list reaction.list pin.list thread.list conversation.typing conversation.signal", on: group},
	{ops: "message.send conversation.get conversation.update member.list", on: group},
	{ops: "message.send conversation.get conversation.update conversation.sync", on: channel},
	{ops: "message.send message.list thread.follow", on: thread},
	{ops: "thread.unfollow", on: thread, after: "thread.follow"},
	{ops: "message.list admin.message.list", on: group, with: fields{"around": early}},
	{ops: "message.list", on: channel},
	{ops: "member.list", on: channel, with: fields{"q": word}},
	{ops: "member.list", on: applicants, with: fields{"role": "pending"}},
	{ops: "message.recall admin.message.recall", on: group, before: "message.send"},
	{ops: "message.append", on: group, with: fields{"streaming": true, "text": prose(16 << 10), "part": 1, "done": true}, before: "message.send"},
	{ops: "message.append", on: stream},
	{ops: "reaction.add", on: group, with: anEmoji, after: "reaction.remove"},
	{ops: "reaction.remove", on: group, with: anEmoji, before: "reaction.add"},
	{ops: "pin.add", on: group, with: fields{"seq": early}, after: "pin.remove"},
	{ops: "pin.remove", on: group, with: fields{"seq": early}, before: "pin.add"},
	{ops: "vote.put vote.list", on: poll},
	{ops: "poll.close", on: group, with: fields{"poll": newPoll}, before: "message.send"},
	{ops: "member.put", on: group, with: aSpare, after: "member.remove"},
	{ops: "member.remove", on: group, with: aSpare, before: "member.put"},
	{ops: "ban.list", on: bans},
	{ops: "ban.add", on: bans, with: aSpare, after: "ban.remove"},
	{ops: "ban.remove", on: bans, with: aSpare, before: "ban.add"},
	{ops: "invite.list invite.get", on: invites},
	{ops: "invite.create", on: invites, after: "invite.remove"},
	{ops: "invite.remove", on: invites, before: "invite.create"},
	{ops: "invite.accept", on: invites, with: fields{"as": spare, "user": spare}, after: "member.remove"},
	{ops: "scheduled.list", on: scheduled},
	{ops: "scheduled.create", on: scheduled, after: "scheduled.remove"},
	{ops: "scheduled.remove", on: scheduled, before: "scheduled.create"},

	{ops: "call.start", with: aCall, after: "call.end"},
	{ops: "call.get call.signal", with: aCall, before: "call.start", after: "call.end"},
	{ops: "call.accept", with: fields{"by": newcomer("caller"), "as": newcomer("callee"), "to": newcomer("callee")}, before: "call.start", after: "call.end"},
	{ops: "call.end", with: aCall, before: "call.start"},

	{ops: "feed.list feed.count post.list hashtag.list follower.list following.list friend.list post.create", on: circle},
	{ops: "feed.list", on: post, with: fields{"ranking": "top"}},
	{ops: "follow.add", on: circle, with: aSpare, after: "follow.remove"},
	{ops: "follow.remove", on: circle, with: aSpare, before: "follow.add"},
	{ops: "friend.add", on: circle, with: aSpare, after: "friend.remove"},
	{ops: "friend.remove", on: circle, with: aSpare, before: "friend.add"},
	{ops: "follower.list", on: private, with: fields{"state": "requested"}},
	{ops: "follower.put", on: private, with: fields{"user": askedToFollow}, after: "follower.remove"},
	{ops: "follower.remove", on: private, with: fields{"user": askedToFollow}},
	{ops: "post.batch", on: posts, with: fields{"id": somePosts}},
	{ops: "post.delete admin.post.delete", on: circle, before: "post.create"},
	{ops: "post.get post.edit like.list comment.list comment.add activity.list activity.read", on: post},
	{ops: "feed.list post.create post.get post.edit like.list comment.list", on: moment},
	{ops: "comment.delete admin.comment.delete", on: moment, before: "comment.add"},
	{ops: "like.add", on: moment, after: "like.remove"},
	{ops: "like.remove", on: moment, before: "like.add"},
	{ops: "notice.list admin.notice.list admin.notice.create", on: notices},
	{ops: "notice.read", on: notices, with: fields{"up_to": newestNotice}},

	{ops: "admin.me admin.status admin.action.list admin.job.list admin.team.list admin.parked.list admin.webhook.list"},
	{ops: "admin.key.list admin.filter.list admin.ranking.list"},
	{ops: "admin.backup", needs: "the embedded store, on a disk"},
	{ops: "admin.parked.retry", before: "admin.parked.list", needs: "a parked event"},
	{ops: "admin.webhook.enable", before: "admin.webhook.list", needs: "--webhook-url"},
	{ops: "admin.shards.set", with: fields{"count": func(t *trial) any { return t.do("admin.status", nil)["shards"] }}},
	{ops: "admin.import", with: fields{upload: someLines}},
	{ops: "admin.user.erase admin.user.revoke admin.user.recall", with: fields{"user": newcomer("leaver"), "since": longAgo.Format(time.RFC3339)}},
	{ops: "admin.job.get", with: fields{"user": newcomer("leaver")}, before: "admin.user.erase"},
	{ops: "admin.team.delete", with: fields{"team": unique}},
	{ops: "admin.group.put admin.channel.put", with: fields{"key": unique}},
	{ops: "admin.conversation.delete", with: fields{"key": unique}, before: "admin.group.put"},
	{ops: "admin.conversation.get admin.member.list admin.message.send", on: group},
	{ops: "admin.member.change", on: channel, with: fields{"user": spare, "add": func(t *trial) any { return []any{spare(t)} }}, after: "member.remove"},
	{ops: "admin.filter.put", with: aFilter, after: "admin.filter.delete"},
	{ops: "admin.filter.delete", with: aFilter, before: "admin.filter.put"},
	{ops: "admin.key.create", with: aKey, after: "admin.key.delete"},
	{ops: "admin.key.delete", with: aKey, before: "admin.key.create"},
	{ops: "admin.ranking.put", with: aRanking, after: "admin.ranking.delete"},
	{ops: "admin.ranking.delete", with: aRanking, before: "admin.ranking.put"},
	{ops: "admin.ranking.explain", on: post, with: fields{"name": "top", "user": someone}},
	{ops: "admin.notice.get admin.notice.withdraw", on: notices, before: "admin.notice.create"},
	{ops: "admin.report.list", on: reports},
	{ops: "admin.report.get admin.report.update", on: reports, with: fields{"state": "closed"}, before: "report.create"},
	{ops: "admin.tag.list", on: tags},
	{ops: "admin.tag.delete", on: tags, before: "admin.tag.update"},
	{ops: "admin.tag.users admin.tag.update", on: tag, with: fields{"add": several(1000)}},
}

func newestNotice(t *trial) any {
	found := fields{}
	t.learn("admin.notice.get", found, t.do("notice.list", fields{"limit": 1}))
	return found["id"]
}

func someLines(t *trial) any {
	return t.jsonLines(t.ask(1000), func(i int) fields { return fields{"user": fmt.Sprint(unique(t), "-", i), "name": word} })
}

// A row is one operation of an entry.
type row struct {
	entry
	route
}

func (r row) name() string {
	if r.on == nil {
		return r.op
	}
	return r.op + " (" + r.on.name + ")"
}

// rows returns the server's routes, and the table's rows for the operations that match a pattern.
func (r *runner) rows(ctx context.Context, patterns []string, withAdmin bool) (routes map[string]route, rows []row, err error) {
	if routes, err = r.routes(ctx); err != nil {
		return nil, nil, err
	}
	unmatched := slices.Clone(patterns)
	for _, e := range table {
		for op := range strings.FieldsSeq(e.ops) {
			matches := func(pattern string) bool { ok, _ := path.Match(pattern, op); return ok }
			if rt, served := routes[op]; served && (withAdmin || !rt.admin) && slices.ContainsFunc(patterns, matches) {
				rows, unmatched = append(rows, row{e, rt}), slices.DeleteFunc(unmatched, matches)
			}
		}
	}
	if len(unmatched) > 0 {
		return nil, nil, fmt.Errorf("--operations: %q matches none that this benchmark runs", unmatched[0])
	}
	return routes, rows, nil
}
