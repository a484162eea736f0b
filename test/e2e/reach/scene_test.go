package reach

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	. "github.com/imserver/imserver/test/servertest"
)

// The three sides of a comparison. Their names sort in this order, so a direct chat with the caller is named
// alike for the first two. An ID has its side's name in lower case, and a name or a text has it capitalised.
const (
	theirs  = "apricot"
	nobodys = "nowhere"
	ours    = "scarlet"
)

// shared is a user whom both sides can reach, and so a way by which one might see the other.
const shared = "max"

// subject is the seq of a message by Ann in every conversation of a scene.
const subject = 3

// A scene is some users of one side and what they have made. Ann makes every call of the walk.
// A thing is made when it is first asked for.
type scene struct {
	d      *deployment
	side   string
	prefix string // of its users' IDs
	things map[string]string
}

// kinds has, for each kind of thing that a field can name, the things of a scene that are tried in it.
var kinds = map[string][]string{
	"user":       {"ben", "cat", "ann"},
	"conv":       {"group", "direct", "channel", "thread", "open group", "open channel", "backend's group"},
	"post":       {"post", "moment", "shared user's post"},
	"call":       {"call"},
	"comment":    {"comment"},
	"invitation": {"invitation"},
	"file":       {"file"},
	"link":       {"link"},
	"team":       {"team"},
	"word":       {"word"},
	"notice":     {"notice"},
	"scheduled":  {"scheduled"},
}

func (d *deployment) newScene(side string) *scene {
	d.scenes++
	return &scene{d: d, side: side, prefix: fmt.Sprintf("%s%04d-", side, d.scenes), things: map[string]string{}}
}

func (c *scene) get(thing string) string {
	if c.things[thing] == "" {
		c.things[thing] = c.create(thing)
	}
	return c.things[thing]
}

// create makes a thing. A new kind of thing needs a case here, and a line in kinds.
func (c *scene) create(thing string) string {
	open := M{"join": "open", "history": "all", "listed": true}
	switch thing {
	case "ann", "ben", "cat": // Cat is in no conversation
		return c.user(thing)
	case "shared user":
		return shared
	case "asker": // who waits to follow Ann
		c.do("ann", "user.update", M{"privacy": M{"follows": "request"}})
		c.things[thing] = c.user(thing)
		c.do(thing, "follow.add", M{"user": c.get("ann")})
		return c.things[thing]
	case "call":
		id := c.do("ben", "call.start", M{"to": c.get("ann"), "device": "phone"}).At("id").Str()
		return c.do("ann", "call.accept", M{"id": id, "device": "phone"}).At("id").Str()
	case "direct":
		return c.talk(M{"to": c.get("ben")})
	case "group":
		return c.found("group.create", M{})
	case "channel":
		return c.found("channel.create", M{})
	case "open group":
		return c.found("group.create", open)
	case "open channel":
		return c.found("channel.create", open)
	case "backend's group":
		group := c.inTeam(M{"name": c.text(), "members": []string{c.get("ann"), c.get("ben")}})
		return c.talk(M{"conv": c.d.Admin().Do("PUT", "/v1/admin/groups/"+c.prefix, group).At("conv").Str()})
	case "thread":
		return c.talk(M{"conv": c.get("group"), "thread": subject})
	case "stream":
		return c.talk(M{"conv": c.do("ann", "group.create", M{"members": []string{c.get("ben")}}).At("conv").Str(), "streaming": true})
	case "invitation":
		return c.do("ann", "invite.create", M{"conv": c.get("group")}).At("code").Str()
	case "post":
		return c.do("ann", "post.create", M{"feed": "home", "text": c.text()}).At("id").Str()
	case "moment":
		return c.do("ann", "post.create", M{"feed": "moments", "text": c.text()}).At("id").Str()
	case "shared user's post":
		return c.do("shared user", "post.create", M{"feed": "home", "text": c.text(), "team": c.team()}).At("id").Str()
	case "comment":
		return c.do("ann", "comment.add", M{"post": c.get("post"), "text": c.text()}).At("id").Str()
	case "scheduled":
		return c.do("ann", "scheduled.create", M{"to": c.get("ben"), "text": c.text(), "send_at": tomorrow}).At("id").Str()
	case "link":
		return c.do("ann", "file.upload", M{"name": c.text(), "keep": true}).At("url").Str()
	case "file":
		return path.Base(c.get("link"))
	case "notice":
		audience := M{"users": []string{c.get("ann")}}
		if c.team() != nil {
			audience = M{"teams": []string{c.side}}
		}
		id := c.d.Admin().Post("/v1/admin/notices", M{"text": c.text(), "audience": audience}).At("id").Str()
		c.d.Settle()
		return id
	case "team", "word":
		return c.side
	}
	panic("no scene has a " + thing)
}

// team is nil for the side that is the pool.
func (c *scene) team() any {
	if c.side == c.d.pool {
		return nil
	}
	return c.side
}

func (c *scene) inTeam(fields M) M {
	if c.team() != nil {
		fields["team"] = c.side
	}
	return fields
}

// secret is the word that is in all of a side's names and texts, and in no request of the other side.
func secret(side string) string { return strings.ToUpper(side[:1]) + side[1:] }

// text has a word and a hashtag that both sides use, and one of each that only this side does.
func (c *scene) text() string { return fmt.Sprintf("hello %s #hello #%[1]s", secret(c.side)) }

func (c *scene) user(name string) string {
	id, profile := c.prefix+name, M{"name": "hello " + secret(c.side)}
	if c.team() != nil {
		profile["teams"] = []string{c.side}
	}
	c.d.Admin().Do("PUT", "/v1/admin/users/"+id, profile)
	return id
}

func (c *scene) do(user, op string, fields M) Value {
	c.d.t.Helper()
	answer := c.d.overHTTP(c.get(user), op, fields)
	if answer.Code() != "" {
		c.d.t.Fatalf("%s %v as %s: %s", op, fields, c.get(user), answer)
	}
	return answer
}

func (c *scene) found(op string, settings M) string {
	made := c.do("ann", op, M{"name": c.text(), "members": []string{c.get("ben")}, "settings": settings})
	return c.talk(M{"conv": made.At("conv").Str()})
}

// talk has Ann write until the conversation has its subject, and returns its name.
func (c *scene) talk(to M) string {
	if to["streaming"] == nil {
		to = with(to, M{"poll": M{"options": []string{"yes", c.text()}}})
	}
	for {
		if sent := c.do("ann", "message.send", with(to, M{"text": c.text()})); sent.At("seq").Int() >= subject {
			return sent.At("conv").Str()
		}
	}
}

// fill makes every thing, and has the users do all that leaves a trace in a list, a count or an event.
func (c *scene) fill() {
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		for _, thing := range kinds[kind] {
			c.get(thing)
		}
	}
	for _, user := range kinds["user"] {
		c.do(user, "user.update", M{"avatar": c.get("link"), "privacy": M{"discoverable": true}})
		c.do(user, "device.put", M{"device": "phone", "provider": "apns", "token": deviceToken(c.get(user))})
	}
	for _, pair := range [][2]string{{"ann", "ben"}, {"ben", "ann"}, {"ann", "shared user"}, {"shared user", "ann"}} {
		other := M{"user": c.get(pair[1])}
		c.do(pair[0], "follow.add", other)
		c.do(pair[0], "friend.add", other)
		c.do(pair[0], "message.send", M{"to": other["user"], "text": c.text()})
	}
	for _, conv := range kinds["conv"] {
		at := M{"conv": c.get(conv), "seq": subject}
		c.do("ben", "vote.put", with(at, M{"options": []int{1}}))
		c.do("ben", "reaction.add", with(at, M{"emoji": secret(c.side)}))
		c.do("ben", "message.send", M{"conv": at["conv"], "text": c.text(), "mentions": []string{c.get("ann")}, "attachments": []M{{"url": c.get("link")}}})
	}
	for _, post := range kinds["post"] {
		c.do("ben", "like.add", M{"post": c.get(post)})
		c.do("ben", "comment.add", M{"post": c.get(post), "text": c.text(), "mentions": []string{c.get("ann")}})
	}
	c.do("ben", "post.create", M{"feed": "home", "repost": c.get("shared user's post")})
	c.do("shared user", "post.create", M{"feed": "moments", "text": c.text(), "team": c.team()})
	c.do("ann", "pin.add", M{"conv": c.get("group"), "seq": subject})
	c.do("ann", "ban.add", M{"conv": c.get("channel"), "user": c.get("cat")})
	c.do("ann", "conversation.typing", M{"conv": c.get("group")})
	c.do("ben", "block.add", M{"user": c.get("cat")})
	c.do("ben", "report.create", M{"post": c.get("post"), "reason": c.text()})
	// A stream that is left open ends by itself, which would change the scene while it is watched.
	for seq := subject; c.d.overHTTP(c.get("ann"), "message.append", M{"conv": c.get("stream"), "seq": seq, "part": 1, "done": true}).Code() == ""; {
		seq--
	}
	c.get("asker")
	c.d.settle()
}

// absent returns what looks like a thing of this scene, and is nobody's.
func (c *scene) absent(thing string) string {
	actual := c.get(thing)
	if strings.Contains(actual, c.side) {
		return strings.ReplaceAll(actual, c.side, nobodys)
	}
	digits := strings.LastIndex(actual, ":") + 1
	if id, err := strconv.ParseUint(actual[digits:], 10, 64); err == nil {
		const daysOfIDs = 1 << 50
		return actual[:digits] + strconv.FormatUint(id-daysOfIDs, 10)
	}
	// It is a random string. Its last character may have spare bits, so an earlier one is changed.
	at, other := len(actual)-3, "a"
	if actual[at] == 'a' {
		other = "b"
	}
	return actual[:at] + other + actual[at+1:]
}

func with(a, b M) M {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}
