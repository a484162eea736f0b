package operations

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// theAdmin stands where a user's ID would, for calls with the admin key.
const theAdmin = ""

// cast is every user. Cat is removed from conversations, Dan blocks Ann, and Eve is erased.
var cast = []string{"ann", "ben", "cat", "dan", "eve"}

var markPattern = regexp.MustCompile(`zq[a-z]{10}`)

// A piece is content that ends as one, such as one version of a message. Each of its fields has a mark of its
// own, which is a word that appears nowhere else.
type piece struct {
	w *world
	// in is the conversation or the post whose end is also this piece's.
	what, by, in string
	marks        []string
	// files has the mark that is in the bytes behind each link, or "" for a picture.
	files map[string]string

	gone       bool
	hiddenFrom []string
}

// route is an operation as the server's OpenAPI document has it.
type route struct {
	method, path string
	spec         Value
}

// world is a server with marked content, and what should have become of each piece.
type world struct {
	t      *testing.T
	s      *Server
	random *rand.Rand
	routes map[string]route
	// answered are the operations that have succeeded.
	answered map[string]bool
	pieces   []*piece
	// targets has the values to read, for each set of path parameters, such as "conv seq".
	targets map[string][]M
	endings []func()
}

func newWorld(t *testing.T, s *Server, seed uint64) *world {
	w := &world{t: t, s: s, random: rand.New(rand.NewPCG(seed, 0)), routes: map[string]route{}, answered: map[string]bool{}, targets: map[string][]M{}}
	var document struct {
		Paths map[string]map[string]struct{}
	}
	whole := s.Admin().Get("/v1/openapi.json")
	decode(t, whole, &document)
	for path, methods := range document.Paths {
		for method := range methods {
			spec := whole.At("paths", path, method)
			w.routes[spec.At("operationId").Str()] = route{strings.ToUpper(method), path, spec}
		}
	}
	return w
}

// request puts each field where the document says that it goes, and returns those that are left for the body.
func (r route) request(fields M) (target string, body M) {
	target, body, query := r.path, maps.Clone(fields), url.Values{}
	for _, parameter := range r.spec.At("parameters").List() {
		name := parameter.At("name").Str()
		value, given := body[name]
		if !given {
			continue
		}
		delete(body, name)
		if parameter.At("in").Str() == "path" {
			target = strings.Replace(target, "{"+name+"}", url.PathEscape(fmt.Sprint(value)), 1)
		} else if list, isList := value.([]string); isList {
			query[name] = list
		} else {
			query.Set(name, fmt.Sprint(value))
		}
	}
	return target + "?" + query.Encode(), body
}

// try calls an operation. What is to be uploaded goes in the field "bytes".
func (w *world) try(user, op string, fields M) Value {
	w.t.Helper()
	r, known := w.routes[op]
	if !known {
		w.t.Fatalf("there is no operation %s", op)
	}
	target, rest := r.request(fields)
	body := rest["bytes"]
	if body == nil && len(rest) > 0 {
		body = rest
	}
	answer := as(w.s, user).Try(r.method, target, body)
	w.answered[op] = w.answered[op] || answer.Code() == ""
	return answer
}

// do is try for a call that must succeed. Its fields are those of all the maps.
func (w *world) do(user, op string, fields ...M) Value {
	w.t.Helper()
	all := M{}
	for _, some := range fields {
		maps.Copy(all, some)
	}
	answer := w.try(user, op, all)
	if answer.Code() != "" {
		w.t.Fatalf("%s %v as %q: %s", op, all, user, answer)
	}
	return answer
}

// target makes something known to the operations that read, and returns it.
func (w *world) target(fields M) M {
	names := strings.Join(slices.Sorted(maps.Keys(fields)), " ")
	if !slices.ContainsFunc(w.targets[names], func(known M) bool { return maps.Equal(known, fields) }) {
		w.targets[names] = append(w.targets[names], fields)
	}
	return fields
}

// later adds an ending. They run in an order that the seed picks, once all is written and has been read.
func (w *world) later(ending func()) { w.endings = append(w.endings, ending) }

// end has an operation end some pieces later.
func (w *world) end(user, op string, fields M, pieces ...*piece) {
	w.later(func() {
		w.do(user, op, fields)
		for _, p := range pieces {
			p.gone = true
		}
	})
}

// hide has an operation later hide from some users all that is in a conversation or a post.
func (w *world) hide(user, op string, fields M, in string, from ...string) {
	w.later(func() {
		w.do(user, op, fields)
		for _, p := range w.within(in) {
			p.hiddenFrom = append(p.hiddenFrom, from...)
		}
	})
}

func (w *world) within(in string) []*piece {
	return slices.DeleteFunc(slices.Clone(w.pieces), func(p *piece) bool { return p.in != in })
}

func (w *world) piece(what, by, in string) *piece {
	p := &piece{w: w, what: what, by: by, in: in, files: map[string]string{}}
	w.pieces = append(w.pieces, p)
	return p
}

func (w *world) word() string {
	word := []byte("zq")
	for range 10 {
		word = append(word, byte('a'+w.random.IntN(26)))
	}
	return string(word)
}

func (p *piece) String() string { return fmt.Sprintf("%s by %q in %q", p.what, p.by, p.in) }

func (p *piece) mark() string {
	p.marks = append(p.marks, p.w.word())
	return p.marks[len(p.marks)-1]
}

func (p *piece) custom() M { return M{p.mark(): p.mark()} }

// upload stores a text file or a picture, and returns it as an attachment.
func (p *piece) upload(name string) Value {
	inside := p.w.word()
	content := []byte(inside)
	if isPicture := len(p.w.targets["file"])%3 == 0; isPicture {
		var picture bytes.Buffer
		testenv.Must(p.w.t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
		inside, content = "", picture.Bytes()
	}
	file := p.w.do(p.by, "file.upload", M{"name": name, "bytes": content})
	p.files[file.At("url").Str()] = inside
	if thumbnail := file.At("thumbnail"); thumbnail.Exists() {
		p.files[thumbnail.Str()] = ""
	}
	p.w.target(M{"file": fileID(file)})
	return file
}

func fileID(file Value) string { return strings.TrimPrefix(file.At("url").Str(), "/v1/files/") }

// words is what an edit of a post can replace, and content is that of a whole message or post.
func (p *piece) words() M { return M{"text": p.mark() + " #" + p.mark(), "custom": p.custom()} }

func (p *piece) content() M {
	return joined(p.words(), M{"attachments": []Value{p.upload(p.mark())}})
}

// profile is a user's or a group's.
func (p *piece) profile() M {
	return M{"name": p.mark(), "avatar": p.upload("avatar").At("url")}
}

func joined(a, b M) M {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}
