package operations

import (
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// writeSpam has the admin recall all that one user wrote, and another user erase themselves.
func (w *world) writeSpam() {
	w.writeUntil("spammer", func() Value {
		return w.do(theAdmin, "admin.user.recall", M{"user": "spammer", "since": "2001-01-01T00:00:00Z"})
	})
	w.writeUntil("leaver", func() Value {
		w.do("leaver", "user.erase")
		return w.do(theAdmin, "admin.user.erase", M{"user": "leaver"}) // which returns the same job
	})
}

// writeUntil has a user write what the job that end starts will take away.
func (w *world) writeUntil(user string, end func() Value) {
	w.do(theAdmin, "admin.token", M{"user": user})
	message, post := w.piece("a message", user, ""), w.piece("a post", user, "")
	w.address(w.do(user, "message.send", message.words(), M{"to": "dan"}))
	w.target(M{"post": w.do(user, "post.create", post.words(), M{"feed": "home"}).At("id").Str()})
	w.later(func() {
		job := M{"id": end().At("id").Str()}
		testenv.Eventually(w.t, "the job", func() bool { return w.do(theAdmin, "admin.job.get", job).At("state").Str() == "done" })
		message.gone, post.gone = true, true
	})
}

// writeFiltered has a filter report a message, whose copy goes with its author.
func (w *world) writeFiltered() {
	reported := w.piece("a message that a filter reported", "eve", "")
	text := reported.mark()
	w.do(theAdmin, "admin.filter.put", M{"name": "scams", "words": []string{"scam"}, "action": "report"})
	w.address(w.do("eve", "message.send", M{"to": "dan", "text": "scam " + text}))
	w.end(theAdmin, "admin.filter.delete", M{"name": "scams"})
}
