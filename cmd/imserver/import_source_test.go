package main

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const exports = "../../importer/source/testdata/"

// importAsTheManualSays runs the first commands of a section of docs/data.md on a file, and returns the other blocks.
func importAsTheManualSays(t *testing.T, s *Server, title, name, path, want string) (later []string) {
	manual, err := os.ReadFile("../../docs/data.md")
	testenv.Must(t, err)
	_, section, found := strings.Cut(string(manual), "\n### "+title+"\n")
	if !found {
		t.Fatalf("the manual has no section %q", title)
	}
	section, _, _ = strings.Cut(section, "\n##")
	for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
		later = append(later, block[1])
	}
	for line := range strings.Lines(later[0]) {
		line = strings.Replace(strings.TrimPrefix(line, "imserver "), name, path, 1)
		expectSays(t, line, want, false, "IMSERVER_SERVER="+s.URL, "IMSERVER_ADMIN_KEY="+AdminKey)
	}
	s.Settle()
	return later[1:]
}

func TestASlackWorkspaceGoesFromItsZipToANewMessage(t *testing.T) {
	t.Parallel()
	s, path := Start(t), filepath.Join(t.TempDir(), "export.zip")
	file, err := os.Create(path)
	testenv.Must(t, err)
	archive := zip.NewWriter(file)
	testenv.Must(t, archive.AddFS(os.DirFS(exports+"slack")))
	testenv.Must(t, archive.Close())
	testenv.Must(t, file.Close())
	environ := []string{"IMSERVER_SERVER=" + s.URL, "IMSERVER_ADMIN_KEY=" + AdminKey}
	expectSays(t, "import "+path, "use --from slack", true, environ...)
	expectSays(t, "import "+exports+"slack", "this is a directory", true, environ...)
	expectSays(t, "import --team acme "+path, "give --from", true, environ...)

	steps := importAsTheManualSays(t, s, "From Slack", "slack.zip", path, "Not carried over:\n       2  deleted messages\n")
	runSteps(t, strings.TrimPrefix(s.URL, "http://"), "IMSERVER_ADMIN_KEY="+AdminKey, "", steps[0])
	expectSays(t, "import --from slack --team acme "+exports+"slack", "New users: 0", false, environ...)

	bob := s.User("U2")
	general := bob.Get("/v1/directory/conversations?q=general").At("items", 0, "conv").Str()
	messages := bob.Get(Path("/v1/conversations/%s/messages?after=0", general)).At("items")
	Expect(t, messages, []M{
		{"from": "U1", "mentions": []string{"U2"}, "pinned": true, "thread": M{"replies": 1}, "reactions": M{"👍": M{"count": 3}}},
		{"text": "an orphan"}, {"text": "a typo"}, {"custom": M{"username": "builds"}}, {"text": "Deployed\nby @Ann"},
		{"from": "W9"}, {"attachments": []M{{"name": "plan.pdf"}}}, {"from": "U1", "text": "We have moved"},
	})
	Expect(t, bob.Get("/v1/directory/conversations?q=cafe").At("items"), []M{{"name": "café-ガイド"}})
	Expect(t, bob.Get("/v1/directory/conversations?q=plans").At("items"), []M{})
	Expect(t, s.Admin().Get("/v1/admin/users/U3"), M{"banned": true})
	s.Admin().Do("DELETE", "/v1/admin/users/W9", nil)
	expectSays(t, "import --from slack --team acme "+path, `"user":"W9": user "W9" has been erased`, true, environ...)
}

func TestStreamsFileIsImported(t *testing.T) {
	t.Parallel()
	s := Start(t)
	importAsTheManualSays(t, s, "From Stream", "stream.jsonl", exports+"stream.jsonl", "1  deleted channels\n")
	bob := s.User("bob")
	chats := bob.Get("/v1/conversations").At("items")
	Expect(t, chats, []M{{"name": "HQ", "role": "admin", "unread": 2, "member_count": 2}, {"kind": "direct", "unread": 0}})
	Expect(t, bob.Get(Path("/v1/conversations/%s/messages?after=0", chats.At(0, "conv").Str())).At("items"), []M{
		{"text": "first", "custom": M{"mood": "fine"}, "thread": M{"replies": 1}, "reactions": M{"👍": M{"count": 1}}},
		{"reply_to": 1}, {"text": "what was that?"},
	})
}
