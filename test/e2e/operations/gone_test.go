package operations

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var goneSeed = flag.Uint64("gone.seed", 1, "picks the marks and the order of the endings in TestGoneIsGone")

// TestGoneIsGone writes marked content through every operation that writes, ends it in every way, and then looks
// for the marks wherever content can come out. What has ended must be nowhere, and all else must still be there.
// The table of operations is the running server's, so one that is added fails the test until it is covered.
func TestGoneIsGone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		testGone(t, onDisk(t.TempDir()), func(c *Config) { c.Search = "embedded" })
	})
	t.Run("cluster", func(t *testing.T) {
		testenv.Long(t)
		t.Parallel()
		testGone(t, onCassandra(t), func(c *Config) {
			c.Cluster.Listen = "127.0.0.1:0"
			if os.Getenv("IMSERVER_TEST_OPENSEARCH") != "" {
				address, _ := testenv.OpenSearch(t)
				prefix := strings.ToLower(c.Cluster.Keyspace)
				c.Search = address
				t.Cleanup(func() { testenv.DeleteIndexes(t, address, prefix) })
			}
		})
	})
}

func testGone(t *testing.T, options ...Option) {
	t.Logf("-gone.seed %d", *goneSeed)
	out, withOutlets := newOutlets(t)
	s := Start(t, append(options, withOutlets, func(c *Config) { c.Log, c.Control.SelfErasure = zap.NewNop(), true })...)
	w := newWorld(t, s, *goneSeed)
	w.importHistory()
	archive := t.TempDir()
	s.Restart(func(c *Config) { c.Archive, c.ArchiveAfter = archive, time.Hour })

	w.do("ben", "device.put", M{"device": "phone", "provider": "apns", "token": "00ff"})
	w.do("cat", "message.send", M{"to": "ben", "text": "the first push"})
	w.writeUsers()
	w.writeChats()
	w.writeCalls()
	w.writePolls()
	w.writeScheduled()
	w.writePosts()
	w.writeReports()
	w.writeSpam()
	w.writeFiltered()
	w.writeNotices()
	w.writeTeams()
	testenv.Eventually(t, "the archiving", func() bool { return strings.Contains(w.archived(), w.pieces[0].marks[0]) })
	expiry := w.writeExpiring()
	before := w.readAll()
	w.expectShown(before)

	w.runEndings()
	testenv.Eventually(t, "the expiry", func() bool { return time.Now().After(expiry) })
	after := w.readAll()
	w.expectShown(after)
	w.compare(before, after)
	w.expectDelivered(out)
	w.expectSoon(w.faultsOfFiles, w.faultsOfExports, func() []string { return w.leaksIn("the archive", w.archived()) }, w.faultsOfBackup)
	w.expectIndexed()

	for op, r := range w.routes {
		if !w.answered[op] && !slices.Contains(notInTheStory, op) && !w.isReadElsewhere(op) {
			t.Errorf("%s %s is not covered: give %s a part in the story, or a target or a query to read", r.method, r.path, op)
		}
	}
}

func decode(t *testing.T, from Value, into any) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(from.String()), into))
}

// isReadElsewhere is true of the backup, which has its own check, of the socket, which streams what sync
// returns, and of a search that is off.
func (w *world) isReadElsewhere(op string) bool {
	return op == "admin.backup" || op == "socket" || op == "search" && w.s.Config.Search == ""
}

// queries returns each set of query parameters that an operation is read with.
func (w *world) queries(op string) []M {
	switch op {
	case "search":
		return []M{{"q": "zq*"}, {"q": "zq*", "in": "posts"}}
	case "conversation.list":
		return []M{{}, {"archived": true}}
	case "admin.conversation.list":
		return append([]M{{}}, w.targets["user"]...)
	case "post.list":
		return w.targets["feed"]
	case "feed.list":
		return []M{{}, {"ranking": "top"}}
	case "feed.count":
		return []M{{"since": w.do("ben", "feed.list", M{"feed": "home"}).At("head").Str()}}
	case "user.list":
		return []M{{"id": cast}}
	case "post.batch":
		return []M{{"id": w.valuesOf("post")}}
	case "admin.ranking.explain":
		return []M{{"post": w.valuesOf("post")[0], "user": "ann"}}
	}
	return []M{{}}
}

func (w *world) valuesOf(parameter string) (values []string) {
	for _, target := range w.targets[parameter] {
		values = append(values, target[parameter].(string))
	}
	return values
}

// sightings has, for each reader and each mark that they were shown, a request that showed it.
type sightings map[string]map[string]string

// readAll calls every GET route on every target that fits its path, as each caller that it takes.
func (w *world) readAll() sightings {
	w.s.Settle()
	if w.s.Config.Search != "" {
		awaitIndexed(w.t, w.s)
	}
	seen := sightings{theAdmin: {}}
	clients := map[string]*Client{theAdmin: w.s.Admin()}
	for _, user := range cast {
		seen[user], clients[user] = map[string]string{}, w.s.User(user)
	}
	for op, r := range w.routes {
		if r.method != http.MethodGet || w.isReadElsewhere(op) {
			continue
		}
		readers := cast
		if takesNoToken := r.spec.At("security").Exists(); takesNoToken {
			readers = []string{theAdmin}
		}
		for _, target := range w.targetsOf(r) {
			for _, query := range w.queries(op) {
				for _, reader := range readers {
					w.read(clients[reader], op, joined(target, query), seen[reader])
				}
			}
		}
	}
	return seen
}

func (w *world) targetsOf(r route) []M {
	var names []string
	for _, field := range pathField.FindAllString(r.path, -1) {
		names = append(names, strings.Trim(field, "{}"))
	}
	if names == nil {
		return []M{{}}
	}
	slices.Sort(names)
	return w.targets[strings.Join(names, " ")]
}

// exportedFile is an export's line for a file. A file goes seconds after its message, so faultsOfExports looks at those.
var exportedFile = regexp.MustCompile(`(?m)^\{"type":"file".*$`)

// read follows a list to its end. A refusal shows nothing, and is expected of most targets for most readers.
func (w *world) read(reader *Client, op string, fields M, seen map[string]string) {
	for {
		target, _ := w.routes[op].request(fields)
		response, body := reader.Raw(http.MethodGet, target, nil)
		if response.StatusCode >= http.StatusInternalServerError {
			w.t.Errorf("GET %s as %q: %s", target, reader.ID, body)
		}
		w.answered[op] = w.answered[op] || response.StatusCode == http.StatusOK
		for _, mark := range markPattern.FindAllString(exportedFile.ReplaceAllString(string(body), ""), -1) {
			if !strings.Contains(target, mark) {
				seen[mark] = target
			}
		}
		var page struct {
			HasMore bool   `json:"has_more"`
			Next    string `json:"next_cursor"`
		}
		if json.Unmarshal(body, &page) != nil || !page.HasMore {
			return
		}
		fields = joined(fields, M{"cursor": page.Next, "limit": 500})
	}
}

// expectShown checks that somebody is shown each mark that has not ended, so that not finding one means something.
func (w *world) expectShown(seen sightings) {
	w.t.Helper()
	shown := map[string]string{}
	for _, marks := range seen {
		maps.Copy(shown, marks)
	}
	for _, p := range w.pieces {
		if !p.gone && slices.ContainsFunc(p.marks, func(mark string) bool { return shown[mark] == "" }) {
			w.t.Errorf("lost: nobody is shown all of %s", p)
		}
	}
}

func (w *world) compare(before, after sightings) {
	for _, p := range w.pieces {
		for reader := range after {
			ended := p.gone || slices.Contains(p.hiddenFrom, reader)
			for _, mark := range p.marks {
				was, is := before[reader][mark], after[reader][mark]
				if ended && is != "" {
					w.t.Errorf("leak: %q is shown %s, at %s", reader, p, is)
					break
				}
				// Eve is a new user by now, who is shown only what is public.
				if !ended && was != "" && is == "" && reader != "eve" {
					w.t.Errorf("lost: %q is no longer shown %s, as at %s", reader, p, was)
					break
				}
			}
		}
	}
}

// traces are a piece's marks, with those in the bytes of its files.
func (p *piece) traces() []string {
	return slices.DeleteFunc(slices.AppendSeq(slices.Clone(p.marks), maps.Values(p.files)), func(mark string) bool { return mark == "" })
}

// leaksIn names the pieces in a text that are gone, or that are hidden from one of its readers.
func (w *world) leaksIn(place, text string, readers ...string) (faults []string) {
	found := markPattern.FindAllString(text, -1)
	for _, p := range w.pieces {
		hidden := slices.ContainsFunc(readers, func(reader string) bool { return slices.Contains(p.hiddenFrom, reader) })
		if i := slices.IndexFunc(p.traces(), func(mark string) bool { return slices.Contains(found, mark) }); i >= 0 && (p.gone || hidden) {
			at := strings.Index(text, p.traces()[i])
			faults = append(faults, fmt.Sprintf("leak: %s has %s: %q", place, p, text[max(at-100, 0):at+12]))
		}
	}
	return faults
}

// expectDelivered lets the pushes and the webhooks that have waited go out.
func (w *world) expectDelivered(out *outlets) {
	close(out.opened)
	w.do(theAdmin, "admin.webhook.enable", M{"name": "backend"})
	w.do("cat", "message.send", M{"to": "ben", "text": "the last push"})
	// A device's wait doubles with each attempt that timed out, so it can be as long as the outlet was shut.
	testenv.Within(w.t, time.Since(out.made)+testenv.Patience, "the pushes", func() bool { return strings.Contains(out.got("push"), "the last push") })
	testenv.Eventually(w.t, "the webhooks", func() bool {
		return strings.Contains(out.got("webhook"), "the last push") && w.do(theAdmin, "admin.webhook.list").At("items", 0, "backlog").Int() == 0
	})
	for _, fault := range append(w.leaksIn("a push", out.got("push"), "ben"), w.leaksIn("a webhook", out.got("webhook"))...) {
		w.t.Error(fault)
	}
	for _, p := range w.pieces {
		if p.what == "a message" && !p.gone && !strings.Contains(out.got("webhook"), p.marks[0]) {
			w.t.Errorf("lost: no webhook has %s", p)
		}
		if (p.what == "a notice" || p.what == "a message" && !p.gone) && !slices.Contains(p.hiddenFrom, "ben") && !strings.Contains(out.got("push"), p.marks[0]) {
			w.t.Errorf("lost: no push has %s", p)
		}
	}
}

// expectSoon is for what follows an ending within seconds. It reports the faults that outlast the test's patience.
func (w *world) expectSoon(checks ...func() []string) {
	deadline := time.Now().Add(testenv.Patience / 2)
	for _, check := range checks {
		var faults []string
		testenv.Eventually(w.t, "a check", func() bool {
			faults = check()
			return faults == nil || time.Now().After(deadline)
		})
		for _, fault := range faults {
			w.t.Error(fault)
		}
	}
}

// faultsOfFiles asks for each link with no token and with the admin key, which alone gets what only a report has.
func (w *world) faultsOfFiles() (faults []string) {
	for _, p := range w.pieces {
		onlyReported := p.what == "a reported message"
		for link, inside := range p.files {
			for key, want := range map[string]bool{"": !p.gone && !onlyReported, AdminKey: !p.gone} {
				response, body := w.s.Bearer(key).Raw(http.MethodGet, link, nil)
				if served := response.StatusCode == http.StatusOK && strings.Contains(string(body), inside); served != want {
					faults = append(faults, fmt.Sprintf("the file of %s gives %s to the key %q", p, response.Status, key))
				}
			}
		}
	}
	return faults
}

func (w *world) faultsOfExports() (faults []string) {
	for _, user := range cast {
		faults = append(faults, w.leaksIn("an export", fmt.Sprint(export(w.t, w.s, user)))...)
	}
	return faults
}

func (w *world) faultsOfBackup() []string {
	backup := w.backedUp()
	faults := w.leaksIn("a new backup", backup)
	for _, p := range w.pieces {
		if !p.gone && slices.ContainsFunc(p.traces(), func(mark string) bool { return !strings.Contains(backup, mark) }) {
			faults = append(faults, fmt.Sprintf("lost: a new backup lacks some of %s", p))
		}
	}
	return faults
}

// expectIndexed asks the engine itself, since a search shows only the hits that the store confirms. It stops the server.
func (w *world) expectIndexed() {
	if w.s.Config.Search == "" {
		return
	}
	awaitIndexed(w.t, w.s)
	withIndex(w.t, w.s, append(w.valuesOf("conv"), "posts", "moments:ann", "moments:eve"), func(hits func(word string) int) {
		for _, p := range w.pieces {
			if p.gone && slices.ContainsFunc(p.marks, func(mark string) bool { return hits(mark) > 0 }) {
				w.t.Errorf("leak: the search index has %s", p)
			}
			if !p.gone && slices.Contains([]string{"a message", "a post", "an edit"}, p.what) && hits(p.marks[0]) != 1 {
				w.t.Errorf("lost: the search index lacks %s", p)
			}
		}
	})
}
