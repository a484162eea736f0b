package bench

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// content is what a request has in each of these fields that its operation takes, unless its entry says otherwise.
var content = fields{
	"text": prose(32 << 10), "draft": prose(32 << 10), "name": prose(1 << 10), "reason": prose(2 << 10),
	"custom": object(16 << 10), "data": object(64 << 10), "avatar": link, "device": "phone",
	"mentions": several(100), "members": several(1999),
	"limit": func(t *trial) any { return t.ask(500) },
	"attachments": func(t *trial) any {
		list := make([]fields, t.ask(20))
		for i := range list {
			list[i] = fields{"url": link(t), "name": t.prose(1 << 10)}
		}
		return list
	},
}

// bare leaves a message or a comment nothing but a short text.
var bare = fields{"text": prose(80), "custom": nil, "attachments": nil, "mentions": nil}

func (t *trial) ask(limit int) int { return t.asked(t.Rand, limit) }

// word returns one of 10,000, of which a few are common and most are rare, as in a language.
func (t *trial) word() string {
	return strconv.FormatInt(int64(math.Pow(10_000, t.Float64()))*7919, 36)
}

// prose returns up to so many bytes of words, some of which are hashtags.
func (t *trial) prose(limit int) string {
	const longestWord = len(" #zzzzzz")
	var text strings.Builder
	text.WriteString("#all")
	for range t.ask(limit/longestWord - 2) {
		text.WriteByte(' ')
		if t.IntN(30) == 0 {
			text.WriteByte('#')
		}
		text.WriteString(t.word())
	}
	return text.String()
}

func prose(limit int) draw  { return func(t *trial) any { return t.prose(limit) } }
func object(limit int) draw { return func(t *trial) any { return fields{"v": t.prose(limit)} } }
func word(t *trial) any     { return t.word() }
func link(t *trial) any     { return "https://files.invalid/" + strings.Repeat("x", t.ask(2000)) }
func unique(t *trial) any   { return fmt.Sprint(t.prefix, t.n) }
func myself(t *trial) any   { return t.me }
func tomorrow(*trial) any   { return time.Now().Add(24 * time.Hour) }

// cycle gives neighbouring trials different values, so that those which run together do not undo each other.
func cycle(prefix string, count int) draw {
	return func(t *trial) any { return fmt.Sprint(prefix, t.n%count) }
}

// known returns the first so many of the users whom the scene's user chats with, follows and has in groups.
func (s *scene) known(limit int) []string { return numbered(s.prefix+"known", 0, s.stored(limit)) }

func several(limit int) draw {
	return func(t *trial) any { return numbered(t.prefix+"known", 0, min(t.ask(limit), t.stored(limit))) }
}

func someone(t *trial) any { return fmt.Sprint(t.prefix, "known", t.IntN(t.stored(1000))) }

const spares = 256

// spare is a user who has nothing to do with the scene's, and must be left so. It is the same throughout a trial.
func spare(t *trial) any { return fmt.Sprint(t.prefix, "spare", t.n%spares) }

// newcomer is a user who is made for one trial, in which a role always means the same one.
func newcomer(role string) draw {
	return func(t *trial) any {
		user := fmt.Sprint(t.prefix, role, t.n)
		t.tokenOf(user)
		return user
	}
}

// picture is a small file of many pixels.
func picture(t *trial) any {
	var file bytes.Buffer
	side := t.ask(5000)
	t.check("drawing", png.Encode(&file, image.NewGray(image.Rect(0, 0, side, side))))
	return file.Bytes()
}

// jsonLines is the body of an import, with a line for each of n numbers.
func (t *trial) jsonLines(n int, line func(i int) fields) []byte {
	var body bytes.Buffer
	for i := range n {
		t.check("encoding an import", json.MarshalWrite(&body, t.drawn(line(i))))
		body.WriteByte('\n')
	}
	return body.Bytes()
}

func (t *trial) load(n int, line func(i int) fields) {
	_, err := t.importLines(t.ctx, bytes.NewReader(t.jsonLines(n, line)))
	t.check("building a state", err)
}
