package bench

import (
	"fmt"
	"time"
)

// A state is built once for a scene, and gives its fields to the requests that are made on it. The numbers here are
// the server's limits, or plenty where it has none.
type state struct {
	name  string
	build func(*trial) fields
}

const (
	// margin is left under a limit for the requests that are under way.
	margin = inFlight + 1
	// crowdSize is how many users are known to the scene's user. As many again are shunned.
	crowdSize = 50_000
	// history is how many short messages a group or a channel starts with.
	history = 5000
)

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func (s *scene) shunned() []string {
	return numbered(s.prefix+"shunned", 0, s.stored(crowdSize-margin))
}

// largest gives an import's line the fields of the largest post.
func largest(t *trial, line fields) fields {
	return t.drawn(line, fields{"created_at": longAgo, "text": content["text"], "custom": content["custom"], "attachments": content["attachments"]})
}

var crowd = &state{"crowd", func(t *trial) fields {
	profiled := append(t.known(500), t.me)
	all := append(append(t.known(crowdSize), t.shunned()...), numbered(t.prefix+"spare", 0, spares)...)
	t.load(len(all), func(i int) fields { return fields{"user": all[i], "name": t.word() + " " + t.word()} })
	t.load(len(profiled), func(i int) fields {
		return fields{"user": profiled[i], "name": content["name"], "avatar": content["avatar"], "custom": content["custom"]}
	})
	return nil
}}

var chats = &state{"chats", func(t *trial) fields {
	peers := t.known(crowdSize - 1000) // the other states need conversations too
	t.load(len(peers), func(i int) fields {
		return fields{"message": "1", "from": peers[i], "to": t.me, "text": bare["text"], "created_at": longAgo}
	})
	t.times(t.stored(490-margin), func(t *trial, _ int) {
		made := t.do("channel.create", fields{"members": nil, "settings": fields{"listed": true}})
		t.do("message.send", t.drawn(bare, fields{"conv": made["conv"]}))
	})
	return nil
}}

var direct = &state{"direct", func(t *trial) (last fields) {
	peer := t.known(1)[0]
	for range t.stored(100) {
		last = t.do("message.send", fields{"as": peer, "to": t.me, "mentions": []string{t.me}})
	}
	return fields{"conv": last["conv"], "seq": last["seq"], "by": peer}
}}

var group, channel = conversation("group", 2000-margin), conversation("channel", crowdSize)

// conversation has a long history whose first messages have threads. Its last are the largest, and pinned, and
// every member of a group has reacted to the very last, whose thread they all follow.
func conversation(kind string, size int) *state {
	return &state{kind, func(t *trial) fields {
		key, writers, pins := t.prefix+kind, t.known(2000-margin), t.stored(100-margin)
		conv := t.do("admin."+kind+".put", fields{"key": key, "members": []string{t.me}, "settings": fields{"history": "all"}})["conv"]
		t.load(1, func(int) fields { return fields{kind: key, "owner": t.me, "members": writers} })
		t.do("admin.member.change", fields{"conv": conv, "add": t.known(size)})
		t.check("filling a conversation", t.awaitFanOut(t.ctx))
		say := func(id string, i int, from string) fields {
			return fields{kind: key, "message": fmt.Sprint(id, i), "from": from, "text": bare["text"], "created_at": longAgo}
		}
		t.load(t.stored(history), func(i int) fields { return say("short", i, writers[i%len(writers)]) })
		reactions := map[string][]string{}
		for i, user := range writers {
			emoji := fmt.Sprint("e", i%50)
			reactions[emoji] = append(reactions[emoji], user)
		}
		t.load(pins, func(i int) fields {
			line := largest(t, say("long", pins-1-i, t.me))
			if line["pinned"] = true; i == pins-1 {
				line["reactions"] = reactions
			}
			return line
		})
		t.load(len(writers), func(i int) fields { return t.drawn(say("reply", i, writers[i]), fields{"thread": "long0"}) })
		t.load(t.stored(450), func(i int) fields { return t.drawn(say("mine", i, t.me), fields{"thread": fmt.Sprint("short", i)}) })
		return fields{"conv": conv, "seq": t.do("conversation.get", fields{"conv": conv})["last_seq"]}
	}}
}

// early is the seq of a short message of such a conversation.
func early(t *trial) any { return 5 + t.n%(t.stored(history)-4) }

var thread = &state{"thread", func(t *trial) fields {
	summary, _ := t.do("message.get", t.need(group))["thread"].(fields)
	return fields{"conv": summary["conv"], "seq": 1}
}}

func newPoll(t *trial) any {
	options := make([]string, max(t.ask(20), 2))
	for i := range options {
		options[i] = fmt.Sprint(i, t.prose(1000))
	}
	return fields{"options": options, "multiple": true}
}

func choice(t *trial) any { return []int{t.n % 2} }

var poll = &state{"poll", func(t *trial) fields {
	sent, voters := t.do("message.send", t.drawn(t.need(group), fields{"poll": newPoll})), t.known(2000-margin)
	at := fields{"conv": sent["conv"], "seq": sent["seq"], "options": choice}
	t.times(len(voters), func(t *trial, i int) { t.do("vote.put", t.drawn(at, fields{"as": voters[i]})) })
	return at
}}

// A stream's parts must be sent one after another, so all 65,536 would take minutes.
var stream = &state{"stream", func(t *trial) fields {
	sent := t.do("message.send", t.drawn(bare, fields{"to": t.known(2)[1], "streaming": true}))
	at := fields{"conv": sent["conv"], "seq": sent["seq"], "text": "x"}
	for i := range t.stored(2000) {
		at["part"] = i + 1
		t.do("message.append", at)
	}
	return at
}}

var bans = &state{"bans", func(t *trial) fields {
	conv, banned := t.do("channel.create", fields{"members": nil})["conv"], append(t.known(crowdSize), t.shunned()...)
	t.times(len(banned), func(t *trial, i int) { t.do("ban.add", fields{"conv": conv, "user": banned[i]}) })
	return fields{"conv": conv}
}}

var applicants = &state{"applicants", func(t *trial) fields {
	conv, users := t.do("channel.create", fields{"members": nil, "settings": fields{"join": "request"}})["conv"], t.known(10_000-margin)
	t.times(len(users), func(t *trial, i int) { t.do("member.put", fields{"conv": conv, "user": users[i], "as": users[i]}) })
	return fields{"conv": conv}
}}

var invites = &state{"invites", func(t *trial) fields {
	t.repeat(1000-margin-1, "invite.create", t.need(group))
	return t.drawn(t.need(group), fields{"code": t.do("invite.create", t.need(group))["code"]})
}}

func (t *trial) repeat(limit int, op string, given fields) {
	t.times(t.stored(limit), func(t *trial, _ int) { t.do(op, given) })
}

// repeated is the state that one request leaves when it has been made up to a limit. It gives the same fields.
func repeated(name string, limit int, op string, given fields) *state {
	return &state{name, func(t *trial) fields {
		t.repeat(limit, op, given)
		return given
	}}
}

var (
	scheduled = repeated("scheduled", 100-margin, "scheduled.create", fields{"to": someone, "send_at": tomorrow, "mentions": nil})
	devices   = repeated("devices", 20, "device.put", fields{"device": cycle("device", 20), "provider": "fcm", "token": unique})
	notices   = repeated("notices", 500, "admin.notice.create", fields{"audience": func(t *trial) any { return fields{"users": []string{t.me}} }})
	reports   = repeated("reports", 1000, "report.create", fields{"as": spare, "user": someone})
	tags      = repeated("tags", 1000, "admin.tag.update", fields{"tag": unique, "add": several(1000)})
)

var tag = &state{"tag", func(t *trial) fields {
	t.do("admin.tag.update", fields{"tag": t.prefix, "add": t.known(crowdSize)})
	return fields{"tag": t.prefix}
}}

var blocks = &state{"blocks", func(t *trial) fields {
	users := t.shunned()
	t.load(len(users), func(i int) fields { return fields{"user": t.me, "blocks": users[i]} })
	return nil
}}

// circle is the user's followers, and the friends whom they also follow, each of whom has posted to both feeds.
var circle = &state{"circle", func(t *trial) fields {
	followers, friends, feeds := t.known(crowdSize), t.known(5000-margin), []string{"home", "moments"}
	t.load(len(followers), func(i int) fields { return fields{"user": followers[i], "follows": t.me} })
	t.load(len(friends), func(i int) fields { return fields{"user": t.me, "follows": friends[i]} })
	t.load(len(friends), func(i int) fields { return fields{"user": t.me, "friend": friends[i]} })
	head := t.do("feed.list", fields{"feed": "home"})["head"]
	t.load(2*len(friends), func(i int) fields {
		return fields{"post": i, "author": friends[i/2], "feed": feeds[i%2], "text": bare["text"], "created_at": longAgo}
	})
	t.load(t.stored(100), func(i int) fields { return largest(t, fields{"post": i, "author": t.me, "feed": "home"}) })
	return fields{"feed": "home", "since": head, "user": t.me, "hashtag": "all"}
}}

var post, moment = popular("post", "home"), popular("moment", "moments")

// popular is a post that every friend has liked and commented on.
func popular(name, feed string) *state {
	return &state{name, func(t *trial) fields {
		t.need(circle)
		friends, at := t.known(5000-margin-3), fields{"feed": feed}
		if feed == "moments" {
			at["visibility"] = fields{"only": friends}
		}
		at["post"] = t.do("post.create", at)["id"]
		t.times(len(friends), func(t *trial, i int) {
			by := t.drawn(bare, at, fields{"as": friends[i]})
			t.do("like.add", by)
			t.do("comment.add", by)
		})
		t.repeat(3, "comment.add", at) // the last comments are shown with the post
		return at
	}}
}

func somePosts(t *trial) any {
	ids := []string{}
	items, _ := t.states[posts]["items"].([]any)
	for _, item := range items[:min(len(items), t.ask(100))] {
		listed, _ := item.(fields)
		ids = append(ids, fmt.Sprint(listed["id"]))
	}
	return ids
}

var posts = &state{"posts", func(t *trial) fields {
	t.need(circle)
	return t.do("feed.list", fields{"feed": "moments", "limit": 100})
}}

// private is another user, whose followers wait for approval.
var private = &state{"private", func(t *trial) fields {
	owner, users := t.prefix+"private", t.known(5000-margin)
	t.do("admin.user.put", fields{"user": owner, "privacy": fields{"follows": "request"}})
	t.times(len(users), func(t *trial, i int) { t.do("follow.add", fields{"user": owner, "as": users[i]}) })
	return fields{"as": owner, "user": owner}
}}

func askedToFollow(t *trial) any {
	t.do("follow.add", fields{"user": t.prefix + "private", "as": spare(t)})
	return spare(t)
}

var file = &state{"file", func(t *trial) fields { return fields{upload: picture(t)} }}
