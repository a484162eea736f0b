package main

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestAnOperatorBacksUpRestoresAndChecks(t *testing.T) {
	t.Chdir(t.TempDir())
	s := servertest.Start(t, func(c *servertest.Config) { c.Data, c.Test.FS, c.JWTSecret = "data", nil, "" })
	alice := s.User("alice")
	alice.Post("/v1/messages", servertest.M{"to": "alice", "text": "kept"})
	environ := []string{"IMSERVER_SERVER=" + s.URL, "IMSERVER_ADMIN_KEY=" + servertest.AdminKey}

	expectSays(t, "parked", "Nothing is parked", false, environ...)
	expectSays(t, "parked --retry 12", "no parked event has the ID 12", true, environ...)
	expectSays(t, "check --data data", "in use by another imserver", true)
	expectSays(t, "backup --out saved --admin-key wrong", "admin key", true, environ...)
	expectSays(t, "backup --out saved", "1 files to saved", false, environ...)
	whole, _ := os.ReadFile("saved")

	cutting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(whole[:len(whole)-20]) }))
	defer cutting.Close()
	expectSays(t, "backup --out saved --server "+cutting.URL, "cut off", true, environ...)
	after, _ := os.ReadFile("saved")
	if left, _ := filepath.Glob("saved*"); len(left) != 1 || !bytes.Equal(after, whole) {
		t.Fatalf("a backup that failed left %v, and changed the earlier one: %v", left, !bytes.Equal(after, whole))
	}

	expectSays(t, "restore --data data saved", "not empty", true)
	expectSays(t, "restore saved --data new", "Restored", false)
	expectSays(t, "check --data new", "Faults left: 0", false)
	s.Restart(func(c *servertest.Config) { c.Data = "new" })
	servertest.Expect(t, alice.Get("/v1/sync").At("items", 0, "data"), servertest.M{"text": "kept"}) // with her old token

	alice.Post("/v1/files?name=a.txt", "an upload")
	environ[0] = "IMSERVER_SERVER=" + s.URL
	expectSays(t, "backup --out saved", "2 files to saved", false, environ...)
	if err := os.RemoveAll("new/files"); err != nil {
		t.Fatal(err)
	}
	expectSays(t, "backup --out saved", "1 uploads are not in it", false, environ...)
}

func TestABackupGoesThroughAPipe(t *testing.T) {
	t.Chdir(t.TempDir())
	s := servertest.Start(t, func(c *servertest.Config) { c.Data, c.Test.FS = "data", nil })
	s.User("alice").Post("/v1/messages", servertest.M{"to": "alice", "text": "kept"})
	_, direct := s.Admin().Raw(http.MethodGet, "/v1/admin/backup", nil)
	takeFrom := func(served []byte) (piped, said *bytes.Buffer, err error) {
		source := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(served) }))
		defer source.Close()
		piped, said = new(bytes.Buffer), new(bytes.Buffer)
		return piped, said, run(t.Context(), strings.Fields("backup --out - --admin-key k --server "+source.URL), console{out: piped, err: said})
	}
	if _, _, err := takeFrom(direct[:len(direct)-20]); err == nil {
		t.Error("a backup that was cut off succeeded")
	}
	piped, said, err := takeFrom(direct)
	if err != nil || !bytes.Equal(piped.Bytes(), direct) || !strings.Contains(said.String(), "to standard output") {
		t.Fatalf("it wrote %d bytes for %d, and said %q: %v", piped.Len(), len(direct), said, err)
	}
	if left, _ := filepath.Glob("-*"); len(left) > 0 {
		t.Errorf("it made %v", left)
	}
	testenv.Must(t, run(t.Context(), strings.Fields("restore --data new -"), console{in: piped, out: said, err: said}))
	s.Restart(func(c *servertest.Config) { c.Data = "new" })
	servertest.Expect(t, s.User("alice").Get("/v1/sync").At("items", 0, "data"), servertest.M{"text": "kept"})
}
