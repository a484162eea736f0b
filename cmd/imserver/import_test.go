package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestAnOperatorImportsExportsAndErases(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	expect := func(line, want string) {
		t.Helper()
		if said, _ := execute(t, line, "IMSERVER_SERVER="+s.URL, "IMSERVER_ADMIN_KEY="+AdminKey); !regexp.MustCompile(want).MatchString(said) {
			t.Fatalf("%s gave\n%s\nwant %s", line, said, want)
		}
	}
	var packed bytes.Buffer
	lines := gzip.NewWriter(&packed)
	for i := 3; i > 0; i-- {
		fmt.Fprintf(lines, `{"message": "%d", "from": "ann", "group": "old", "text": "n%d", "created_at": %q}`+"\r\n", i, i, time.Unix(int64(i), 0).Format(time.RFC3339))
	}
	fmt.Fprint(lines, "\r\nann,bob\r\n", `{"group": "old", "members": ["ann", "bob"]}`)
	testenv.Must(t, lines.Close())
	path := filepath.Join(t.TempDir(), "history.jsonl.gz")
	testenv.Must(t, os.WriteFile(path, packed.Bytes(), 0o600))

	expect("import "+path, `(?s)line 5: a line must be one JSON object.*1 of 5 lines failed, and nothing was imported`)
	expect("import --dry-run "+path, `(?s)line 5: .*Would import 0 lines.*4 that must follow them are held back`)
	expect("import --dry-run --skip-failed "+path, `(?s)line 5: .*Would import 4 lines`)
	path += " --skip-failed"
	expect("import "+path, `(?s)line 5: a line must be one JSON object.*Imported 4 lines. New users: 2.*1 of 5 lines failed`)
	expect("import "+path, `Imported 4 lines. New users: 0`)
	expect("import", `give one FILE`)
	s.Settle()
	expect("user export ann", `(?s)"type":"profile".*"text":"n1".*"text":"n2".*"text":"n3"`)
	expect("user erase ann", `add --yes`)
	expect("user erase ann --yes", `Erased ann.\n$`)
	expect("import "+path, `line 1: user "ann" has been erased`)
	Expect(t, s.User("bob").Get("/v1/conversations").At("items"), []M{{"member_count": 1, "unread": 0}})
}

func TestAFailedLineHoldsItsConversationAcrossTheCommandsBatches(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s, path := Start(t), filepath.Join(t.TempDir(), "history.jsonl")
	// run imports a group's first message, more than a batch of other lines, and a reply to that message.
	run := func(flags, first, want string) {
		t.Helper()
		var lines bytes.Buffer
		fmt.Fprintln(&lines, `{"user": "ann", "teams": ["t"]}`+"\n"+`{"group": "g", "team": "t", "members": ["ann"]}`)
		fmt.Fprintf(&lines, `{"message": 1, "from": "ann", "group": "g", %s, "created_at": "2020-01-01T00:00:00Z"}`+"\n", first)
		const padded = `{"message": 1, "from": "ann", "to": "bob", %*s"text": 5, "created_at": "2020-01-02T00:00:00Z"}` + "\n"
		for range 100 {
			fmt.Fprintf(&lines, padded, batchBytes/90, "")
		}
		fmt.Fprintln(&lines, `{"message": 2, "from": "ann", "group": "g", "text": "b", "reply_to": 1, "created_at": "2020-01-03T00:00:00Z"}`)
		fmt.Fprintln(&lines, `{"message": 3, "from": "ann", "group": "g", "text": "c", "created_at": "2020-01-04T00:00:00Z"}`)
		testenv.Must(t, os.WriteFile(path, lines.Bytes(), 0o600))
		said, _ := execute(t, "import "+flags+path, "IMSERVER_SERVER="+s.URL, "IMSERVER_ADMIN_KEY="+AdminKey)
		if !regexp.MustCompile(want).MatchString(said) || len(regexp.MustCompile(`line \d+:`).FindAllString(said, -1)) != printedErrors {
			t.Fatalf("import %s gave\n%s\nwant %s and %d errors", flags, said, want, printedErrors)
		}
	}
	run("--dry-run ", `"text": "a"`, `(?s)Would import 5 lines.*100 of 105 lines failed`)
	s.Admin().Fails("not_found", "GET", "/v1/admin/users/ann", nil)
	run("", `"text": "a", "thread": "none"`, `(?s)Imported 2 lines.*101 of 105 lines failed.* 2 that must follow`)
	run("", `"text": "a"`, `(?s)Imported 5 lines.*100 of 105 lines failed`)
	s.Settle()
	Expect(t, s.User("ann").Get("/v1/conversations").At("items"), []M{{"last_message": M{"seq": 3, "text": "c"}}})
}
