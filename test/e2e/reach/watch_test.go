package reach

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// expectUndisturbed checks that a scene's users notice nothing while the other side acts.
func (w *walk) expectUndisturbed(c, actors *scene, ops []string, act func()) {
	var strangers []string
	for _, user := range kinds["user"] {
		strangers = append(strangers, actors.prefix+user)
	}
	sockets := map[string]*Socket{}
	for _, user := range kinds["user"] {
		sockets[user] = w.as(c.get(user)).Connect("now")
		sockets[user].Do("presence.watch", M{"users": strangers})
	}
	w.hear(c, sockets, "the first mark")
	before := w.readAll(c, ops)

	act()
	for _, stranger := range strangers {
		w.as(stranger).Connect("now")
	}
	w.settle()

	after := w.readAll(c, ops)
	for _, request := range slices.Sorted(maps.Keys(before)) {
		if before[request] != after[request] || strings.Contains(strings.ToLower(after[request]), actors.side) {
			w.fault("%s of %s shows what %s did:\n%s", request, c.side, actors.side, difference(before[request], after[request]))
		}
	}
	for _, frame := range w.hear(c, sockets, "the last mark") {
		w.fault("a socket of %s heard of %s: %s", c.side, actors.side, frame)
	}
	for _, user := range kinds["user"] {
		testenv.Eventually(w.t, "the last push", func() bool { return strings.Contains(w.phones.of(c.get(user)), "the last mark") })
		if pushed := w.phones.of(c.get(user)); strings.Contains(strings.ToLower(pushed), actors.side) {
			w.fault("a phone of %s heard of %s: %s", c.side, actors.side, pushed)
		}
	}
}

// hear sends each user a mark, and returns the frames that their sockets got before it.
func (w *walk) hear(c *scene, sockets map[string]*Socket, mark string) (frames []Value) {
	for user, socket := range sockets {
		c.do("shared user", "message.send", M{"to": c.get(user), "text": mark})
		for {
			frame := socket.Frame(func(Value) bool { return true })
			events := frame.At("data", "items").List()
			marked := slices.IndexFunc(events, func(event Value) bool { return event.At("data", "text").Str() == mark })
			if marked != 0 {
				frames = append(frames, frame)
			}
			if marked >= 0 {
				break
			}
		}
	}
	w.settle()
	return frames
}

// readAll returns the answer to every reading request about a scene's own things, and about the user and the
// word that both sides share.
func (w *walk) readAll(c *scene, ops []string) map[string]string {
	inBoth := map[thing]any{"cat": shared, "word": "hello"}
	answers := map[string]string{}
	for _, op := range ops {
		if row := w.table[op]; row.Route == "" || row.Writes() {
			continue
		}
		f := formOf(w.table[op])
		for _, target := range f.targets() {
			for _, own := range f.drafts(target) {
				common := maps.Clone(own)
				for path, value := range own {
					if name, _ := value.(thing); inBoth[name] != nil {
						common[path] = inBoth[name]
					}
				}
				for _, d := range []draft{own, common} {
					if request := fmt.Sprint(op, " ", d); answers[request] == "" {
						answers[request] = w.readToTheEnd(c, op, d.in(c))
					}
				}
			}
		}
	}
	return answers
}

func (w *walk) readToTheEnd(c *scene, op string, request M) (pages string) {
	for {
		page := w.call(c, op, request)
		pages += volatile.ReplaceAllString(page.String(), `"$1":0`)
		if !page.At("has_more").Bool() {
			return pages
		}
		request["cursor"] = page.At("next_cursor").Str()
	}
}

// difference shows two texts from just before they part.
func difference(before, after string) string {
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	from := max(same-80, 0)
	return fmt.Sprintf(" before: %.400s\n  after: %.400s", before[from:], after[from:])
}
