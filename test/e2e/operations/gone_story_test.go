package operations

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// notInTheStory are the writes that take nobody's content and end none. Any other needs a part in the story.
var notInTheStory = []string{"admin.shards.set", "admin.parked.retry", "admin.key.create", "admin.key.delete", "demo.login"}

// importHistory fills more than one run of 512 messages, so that the first goes to the archive.
func (w *world) importHistory() {
	for _, user := range cast {
		w.do(theAdmin, "admin.token", M{"user": user})
		w.target(M{"user": user})
	}
	var lines bytes.Buffer
	add := func(line M) { testenv.Must(w.t, json.NewEncoder(&lines).Encode(line)) }
	const conv = "conv:ann:eve"
	var old []*piece
	for i := range 520 {
		line := M{"message": fmt.Sprint(i), "from": "ann", "to": "eve", "text": "old", "created_at": time.Unix(1e9+int64(i), 0)}
		if i == 3 {
			line["from"], line["to"] = "eve", "ann"
		}
		if i < 4 {
			old = append(old, w.piece("an archived message", line["from"].(string), conv))
			line = joined(line, old[i].content())
			w.target(M{"conv": conv, "seq": i + 1})
		}
		add(line)
	}
	for _, user := range []string{"ben", "eve"} {
		add(joined(w.piece("an imported post", user, "").content(), M{"post": user, "author": user, "feed": "home", "created_at": time.Unix(1e9, 0)}))
	}
	Expect(w.t, w.do(theAdmin, "admin.import", M{"bytes": lines.Bytes()}), M{"failed": 0})
	w.target(M{"conv": conv})
	w.end("ann", "message.recall", M{"conv": conv, "seq": 1}, old[0])
	w.editLater(old[1], M{"conv": conv, "seq": 2})
}

func (w *world) writeUsers() {
	for _, user := range []string{"ann", "eve"} {
		first := w.piece("a first profile", user, "")
		w.do(user, "user.update", first.profile())
		w.do(theAdmin, "admin.user.put", M{"user": user, "custom": w.piece("what the admin set", user, "").custom()})
		w.later(func() {
			w.do(theAdmin, "admin.user.list", M{"q": first.marks[0]})
			w.do(user, "user.update", w.piece("a profile", user, "").profile())
			first.gone = true
		})

		w.piece("an unused file", user, "").upload("unused")
		deleted := w.piece("a deleted file", user, "")
		w.end(user, "file.delete", M{"file": fileID(deleted.upload("deleted"))}, deleted)

		w.do(user, "device.put", M{"device": w.piece("a device", user, "").mark(), "provider": "fcm", "token": user})
		removed := w.piece("a removed device", user, "")
		w.do(user, "device.put", M{"device": removed.mark(), "provider": "fcm", "token": user + "2"})
		w.end(user, "device.remove", M{"device": removed.marks[0]}, removed)
	}
	for _, user := range cast[1:] {
		w.do(user, "follow.add", M{"user": "ann"})
		w.do(user, "friend.add", M{"user": "ann"})
		w.do("ann", "friend.add", M{"user": user})
	}
	w.do("ann", "follow.add", M{"user": "eve"})
	w.end("ben", "follow.remove", M{"user": "ann"})
	w.do("cat", "user.update", M{"privacy": M{"follows": "request"}})
	w.do("ben", "follow.add", M{"user": "cat"})
	w.do("eve", "follow.add", M{"user": "cat"})
	w.do("cat", "user.update", M{"privacy": M{"follows": "anyone"}})
	w.do("cat", "follower.put", M{"user": "ben"})
	w.end("cat", "follower.remove", M{"user": "ben"})
	w.do("cat", "block.add", M{"user": "dan"})
	w.end("cat", "block.remove", M{"user": "dan"})
	w.end(theAdmin, "admin.user.revoke", M{"user": "revoked"})
	w.do(theAdmin, "admin.user.put", M{"user": "revoked"})
}

// say sends a marked message, and returns it with its address. in is the conversation, or a thread's parent's.
func (w *world) say(what, user, in string, to M) (*piece, M) {
	p := w.piece(what, user, in)
	fields := p.content()
	if user == "eve" { // only an erasure ends a client_id
		fields["client_id"] = p.mark()
	}
	return p, w.address(w.do(user, "message.send", fields, to))
}

func (w *world) address(message Value) M {
	conv := w.target(M{"conv": message.At("conv").Str()})
	return w.target(joined(conv, M{"seq": message.At("seq").Int()}))
}

func (w *world) editLater(p *piece, at M) {
	w.later(func() {
		w.do(p.by, "message.edit", at, w.piece("an edit", p.by, p.in).content())
		p.gone = true
	})
}

// talk has Ann write a message for each way in which one ends. Ben writes none, which would mark them
// read and so stop his pushes.
func (w *world) talk(in string, to M) (kept M) {
	say := func(what string) (*piece, M) {
		p, at := w.say(what, "ann", in, joined(to, M{"mentions": []string{"ben"}}))
		if !strings.HasPrefix(at["conv"].(string), "thread:") {
			w.do("ann", "pin.add", at)
		}
		return p, at
	}
	_, kept = say("a message")
	w.editLater(say("an edited message"))
	hidden, hiddenAt := say("a hidden message")
	w.later(func() {
		w.do("ben", "message.hide", hiddenAt)
		hidden.hiddenFrom = append(hidden.hiddenFrom, "ben")
	})
	moderated, at := say("a message that the admin recalled")
	w.end(theAdmin, "admin.message.recall", at, moderated)

	w.do("ben", "reaction.add", kept, M{"emoji": w.piece("a reaction", "ben", in).mark()})
	withdrawn := w.piece("a withdrawn reaction", "ben", in)
	w.do("ben", "reaction.add", kept, M{"emoji": withdrawn.mark()})
	w.end("ben", "reaction.remove", joined(kept, M{"emoji": withdrawn.marks[0]}), withdrawn)

	stream := func(done bool) (*piece, M) {
		streamed := w.piece("a streamed message", "ann", in)
		at := w.address(w.do("ann", "message.send", to, M{"streaming": true, "text": streamed.mark() + " "}))
		w.do("ann", "message.append", at, M{"part": 1, "text": streamed.mark(), "done": done})
		return streamed, at
	}
	w.editLater(stream(true))
	for _, done := range []bool{true, false} {
		streamed, at := stream(done)
		w.end("ann", "message.recall", at, streamed)
	}

	recalled, at := say("a recalled message")
	w.do("ben", "reaction.add", at, M{"emoji": "👍"})
	w.end("ann", "message.recall", at, recalled)
	w.say("an answer", "ann", in, M{"conv": at["conv"], "reply_to": at["seq"]})
	return kept
}

// found makes a group or a channel with a marked profile.
func (w *world) found(op, owner string, members ...string) (details *piece, conv M) {
	details = w.piece("a conversation's details", owner, "")
	details.in = w.do(owner, op, details.profile(), M{"custom": details.custom(), "members": members}).At("conv").Str()
	return details, w.target(M{"conv": details.in})
}

func (w *world) writeChats() {
	direct := M{"conv": "conv:ann:ben"}
	pinned := w.talk("conv:ann:ben", M{"to": "ben"})
	w.end("ann", "pin.remove", pinned)
	w.do("ben", "conversation.typing", direct)
	w.do("ben", "conversation.signal", direct, M{"custom": M{"kind": "wave"}})
	w.say("a note to oneself", "eve", "", M{"to": "eve"})
	w.say("a direct message", "eve", "", M{"to": "ben"})
	w.say("a message to the erased", "ben", "conv:ben:eve", M{"to": "eve"})

	_, cleared := w.say("a cleared message", "ann", "conv:ann:cat", M{"to": "cat"})
	w.do("cat", "conversation.delivered", cleared)
	w.do("cat", "conversation.read", cleared)
	w.hide("cat", "conversation.update", M{"conv": cleared["conv"], "cleared_seq": 1}, "conv:ann:cat", "cat")

	for _, kind := range []struct{ create, removal string }{{"group.create", "member.remove"}, {"channel.create", "ban.add"}} {
		details, conv := w.found(kind.create, "ann", "ben", "eve")
		in := details.in
		w.do("ann", "member.put", conv, M{"user": "cat"})
		w.do("ann", "ban.add", conv, M{"user": "dan"})
		w.end("ann", "ban.remove", joined(conv, M{"user": "dan"}))
		w.do("eve", "reaction.add", w.talk(in, conv), M{"emoji": w.piece("a reaction", "eve", in).mark()})
		_, parent := w.say("a thread's parent", "eve", in, conv)
		thread := M{"conv": in, "thread": parent["seq"]}
		_, reply := w.say("a reply", "eve", in, joined(thread, M{"mentions": []string{"cat"}}))
		w.do("ben", "thread.follow", M{"conv": reply["conv"]})
		w.end("ben", "thread.unfollow", M{"conv": reply["conv"]})
		w.talk(in, thread)
		w.later(func() {
			renamed := w.piece("new details", "ann", in)
			w.do("ann", "conversation.update", conv, renamed.profile(), M{"custom": renamed.custom()})
			details.gone = true
		})
		w.later(func() { w.hide("ann", kind.removal, joined(conv, M{"user": "cat"}), in, "cat") }) // after the edits, which write new pieces

		doomed, other := w.found(kind.create, "ann", "ben")
		_, parent = w.say("a message", "ben", doomed.in, other)
		w.do("ann", "reaction.add", parent, M{"emoji": w.piece("a reaction", "ann", doomed.in).mark()})
		w.say("a reply", "ann", doomed.in, M{"conv": doomed.in, "thread": parent["seq"]})
		w.end(theAdmin, "admin.conversation.delete", other, w.within(doomed.in)...)
	}
	w.writeFoundedByTheErased()
	w.writeInvitations()
	w.writeBackendChats()
}

// writeFoundedByTheErased leaves a name with the members who remain, and with nobody else.
func (w *world) writeFoundedByTheErased() {
	for _, op := range []string{"group.create", "channel.create"} {
		w.found(op, "eve")
		_, left := w.found(op, "eve")
		w.do("eve", "member.remove", left, M{"user": "eve"})
		shared := w.piece("a name that others go by", "ben", "")
		shared.in = w.do("eve", op, M{"name": shared.mark(), "members": []string{"ben"}}).At("conv").Str()
	}
}

func (w *world) writeInvitations() {
	details, conv := w.found("group.create", "ann")
	w.do("eve", "invite.accept", w.target(M{"code": w.do("ann", "invite.create", conv).At("code").Str()}))
	w.say("a message in a group that its author left", "eve", details.in, conv)
	w.do("eve", "member.remove", conv, M{"user": "eve"})

	private, conv := w.found("group.create", "ann")
	code := w.target(M{"code": w.do("ann", "invite.create", conv).At("code").Str()})
	w.hide("ann", "invite.remove", joined(conv, code), private.in, cast[1:]...)
}

func (w *world) writeBackendChats() {
	for _, op := range []string{"admin.group.put", "admin.channel.put"} {
		details := w.piece("the backend's details", theAdmin, "")
		details.in = w.do(theAdmin, op, M{"key": "order", "name": details.mark(), "custom": details.custom(), "members": []string{"ben", "cat"}}).At("conv").Str()
		conv := M{"conv": details.in}
		w.address(w.do(theAdmin, "admin.message.send", conv, w.piece("the backend's message", theAdmin, details.in).words()))
		recalled := w.piece("the backend's recalled message", theAdmin, details.in)
		w.end(theAdmin, "admin.message.recall", w.address(w.do(theAdmin, "admin.message.send", conv, recalled.words())), recalled)
		w.hide(theAdmin, "admin.member.change", joined(conv, M{"remove": []string{"cat"}}), details.in, "cat")
	}
}

// writeExpiring returns once a message has a short life and a reply that has not. It tries again with a longer
// life if the machine is so busy that the message expires first.
func (w *world) writeExpiring() (over time.Time) {
	details, conv := w.found("group.create", "ann", "ben")
	w.say("a message from before retention", "ann", details.in, conv)
	for life := 1; ; life *= 2 {
		reply := w.piece("a reply to an expired message", "ben", details.in)
		content := reply.words()
		w.do("ann", "conversation.update", conv, M{"settings": M{"retention_seconds": life}})
		expired, parent := w.say("an expired message", "ann", details.in, conv)
		expired.gone, over = true, time.Now().Add(time.Duration(life)*time.Second)
		w.do("ann", "conversation.update", conv, M{"settings": M{"retention_seconds": nil}})
		answer := w.try("ben", "message.send", joined(content, M{"conv": details.in, "thread": parent["seq"]}))
		if reply.gone = answer.Code() == "not_found"; !reply.gone {
			w.address(answer)
			return over
		}
	}
}

// publish makes a post that Ben and Eve like and comment on, as far as they can see it.
func (w *world) publish(what, user string, fields M) (words, file *piece, post M) {
	words, file = w.piece(what, user, ""), w.piece("the file of "+what, user, "")
	id := w.do(user, "post.create", words.words(), M{"attachments": []Value{file.upload(file.mark())}}, fields).At("id").Str()
	words.in, file.in, post = id, id, w.target(M{"post": id})
	w.target(M{"hashtag": words.marks[1]})
	for _, reader := range []string{"ben", "eve"} {
		if w.try(reader, "like.add", post).Code() == "" {
			w.comment(reader, post)
		}
	}
	return words, file, post
}

func (w *world) comment(user string, post M) (*piece, M) {
	p := w.piece("a comment", user, post["post"].(string))
	id := w.do(user, "comment.add", post, M{"text": p.mark(), "mentions": []string{"dan"}}).At("id").Str()
	return p, joined(post, M{"comment": id})
}

func (w *world) writePosts() {
	for _, name := range []string{"home", "moments"} {
		feed := w.target(M{"feed": name})
		_, _, kept := w.publish("a post", "ann", joined(feed, M{"mentions": []string{"dan"}}))
		w.end("ben", "like.remove", kept)
		deleted, at := w.comment("ben", kept)
		w.end("ben", "comment.delete", at, deleted)
		deleted, at = w.comment("ben", kept)
		w.end(theAdmin, "admin.comment.delete", at, deleted)
		for _, by := range []struct{ user, op string }{{"ann", "post.delete"}, {theAdmin, "admin.post.delete"}} {
			deleted, _, post := w.publish("a deleted post", "ann", feed)
			if name == "home" {
				w.publish("a repost", "cat", M{"feed": "home", "repost": deleted.in})
			}
			w.end(by.user, by.op, post, w.within(deleted.in)...)
		}
		edited, _, post := w.publish("an edited post", "ann", feed)
		w.later(func() {
			w.do("ann", "post.edit", post, w.piece("an edit", "ann", edited.in).words())
			edited.gone = true
		})
		erased, _, _ := w.publish("a post", "eve", feed)
		for _, p := range w.within(erased.in) {
			p.by = "eve" // others' comments go with the post
		}
	}
	narrowed, _, post := w.publish("a narrowed moment", "ann", M{"feed": "moments"})
	w.hide("ann", "post.edit", joined(post, M{"visibility": M{"except": []string{"ben"}}}), narrowed.in, "ben")
	w.do("ann", "activity.read")
	w.later(func() { w.later(w.endRelations) }) // after the edits, which write new pieces
}

// endRelations hides all of Ann's posts from Dan, and her moments from Cat.
func (w *world) endRelations() {
	w.do("dan", "block.add", M{"user": "ann"})
	w.do("ann", "friend.remove", M{"user": "cat"})
	for feed, from := range map[string][]string{"home": {"dan"}, "moments": {"dan", "cat"}} {
		for _, post := range as(w.s, "ann").All("/v1/users/ann/posts?feed=" + feed) {
			for _, p := range w.within(post.At("id").Str()) {
				p.hiddenFrom = append(p.hiddenFrom, from...)
			}
		}
	}
}

// writeReports has each report's message recalled. Only an open one keeps it, for the admin alone,
// and it does so though its reporter is erased.
func (w *world) writeReports() {
	for _, c := range []struct {
		author, reporter string
		closed           bool
	}{{"ann", "dan", false}, {"ann", "dan", true}, {"eve", "dan", false}, {"ben", "eve", false}} {
		evidence, at := w.say("a reported message", c.author, "", M{"to": c.reporter})
		id := w.do(c.reporter, "report.create", at, M{"reason": w.piece("a reason", c.reporter, "").mark()}).At("id").Str()
		w.target(M{"id": id})
		w.later(func() {
			w.do(c.author, "message.recall", at)
			evidence.hiddenFrom, evidence.gone = slices.Clone(cast), c.closed
			if c.closed {
				w.do(theAdmin, "admin.report.update", M{"id": id, "state": "closed"})
			}
		})
	}
}

func (w *world) writeNotices() {
	tag := w.target(M{"tag": "all"})
	w.do(theAdmin, "admin.tag.update", tag, M{"add": cast})
	for _, withdrawn := range []bool{false, true} {
		p := w.piece("a notice", theAdmin, fmt.Sprint("notice ", withdrawn))
		id := w.do(theAdmin, "admin.notice.create", p.words(), M{"title": p.mark(), "audience": M{"tags": []string{"all"}}, "push": true}).At("id").Str()
		if notice := w.target(M{"id": id}); withdrawn {
			w.hide(theAdmin, "admin.notice.withdraw", notice, p.in, cast...)
		} else {
			w.end("ann", "notice.read", notice)
		}
	}
	w.end(theAdmin, "admin.tag.delete", tag)
	w.target(M{"name": "top"})
	w.do(theAdmin, "admin.ranking.put", M{"name": "liked", "score": "likes"})
	w.end(theAdmin, "admin.ranking.delete", M{"name": "liked"})
	w.do(theAdmin, "admin.push.test", M{"user": "ann"})
}

// runEndings ends with the erasure, after which Eve can call nothing.
func (w *world) runEndings() {
	for len(w.endings) > 0 {
		round := w.endings
		w.endings = nil
		w.random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
		for _, ending := range round {
			ending()
		}
	}
	job := w.target(M{"id": w.do(theAdmin, "admin.user.erase", M{"user": "eve"}).At("id").Str()})
	testenv.Eventually(w.t, "the erasure", func() bool { return w.do(theAdmin, "admin.job.get", job).At("state").Str() == "done" })
	w.do(theAdmin, "admin.user.put", M{"user": "eve"})
	for _, p := range w.pieces {
		p.gone = p.gone || p.by == "eve"
		if isChat := strings.Contains(p.in, ":"); isChat && p.what != "a conversation's details" { // which an invitation shows
			p.hiddenFrom = append(p.hiddenFrom, "eve")
		}
	}
}
