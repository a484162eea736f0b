package main

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

// execute runs a command line, and returns all that it printed with its error at the end.
func execute(t *testing.T, line string, environ ...string) (string, error) {
	var said bytes.Buffer
	err := run(t.Context(), strings.Fields(line), console{out: &said, err: &said, environ: environ})
	if errors.Is(err, flag.ErrHelp) {
		err = nil
	} else if err != nil {
		said.WriteString(err.Error())
	}
	return said.String(), err
}

func expectSays(t *testing.T, line, want string, fails bool, environ ...string) {
	t.Helper()
	if said, err := execute(t, line, environ...); (err != nil) != fails || !strings.Contains(said, want) {
		t.Errorf("imserver %s %s said %q and returned %v; want %q", line, environ, said, err, want)
	}
}

func TestMistakesGetASuggestion(t *testing.T) {
	for line, want := range map[string]string{
		"sevre":                      "did you mean serve?",
		"--version":                  "did you mean version?",
		"frobnicate":                 "imserver --help lists them",
		"serve --lisen x":            "unknown flag --lisen; did you mean --listen?",
		"serve --admin_key=k":        "did you mean --admin-key?",
		"serve --data-dir x":         "did you mean --data?",
		"check --rep":                "did you mean --repair?",
		"serve --zzz":                "imserver serve --help lists them",
		"serve --sync-retention 30d": `invalid value "30d" for --sync-retention: write a`,
		"serve --listen":             "needs an argument: --listen",
		"serve extra":                `serve takes only flags, not "extra"`,
		"check --accept-loss":        "needs --repair",
		"check --data nowhere":       "not an imserver's directory",
		"migrate":                    "give one target",
		"migrate --to-data b --postgres postgres:///c":                         "give one target",
		"migrate --to-data b --from-postgres postgres:///c --from-cassandra d": "not both",
		"restore backup.gz":            "imserver restore --data NEWDIR FILE",
		"backup --admin-key k --out .": "must name a file",
	} {
		expectSays(t, line, want, true)
	}
	expectSays(t, "serve", "unknown variable IMSERVER_ADMIN_KYE; did you mean IMSERVER_ADMIN_KEY?", true, "IMSERVER_ADMIN_KYE=secret")
	expectSays(t, "serve", "IMSERVER_RATE_LIMIT", true, "IMSERVER_RATE_LIMIT=many")
	expectSays(t, "serve --help", "ignoring IMSERVER_REDIS_URL; did you mean IMSERVER_REDIS?", false, "IMSERVER_REDIS_URL=x", "IMSERVER_PORT=tcp://x")
	if said, _ := execute(t, "serve --help", "IMSERVER_TEST_REDIS=x", "IMSERVER_BIN=x", "IMSERVER_ADMIN_KEY=hush"); strings.Contains(said, "ignoring") || strings.Contains(said, "hush") {
		t.Error(said)
	}
}

func flagsInHelp(t *testing.T, command string) (names []string) {
	said, err := execute(t, command+" --help")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`(?m)^  --([a-z-]+)`).FindAllStringSubmatch(said, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestEveryFlagIsDocumentedAndItsVariableUpsetsNoOtherCommand(t *testing.T) {
	var manual []byte
	pages, _ := filepath.Glob("../../docs/*.md")
	for _, page := range pages {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		manual = append(manual, text...)
	}
	commands := []string{"serve", "backup", "restore", "check", "migrate", "parked"}
	for _, command := range commands {
		names := flagsInHelp(t, command)
		if len(names) == 0 {
			t.Errorf("%s --help lists no flag", command)
		}
		for _, name := range names {
			if !bytes.Contains(manual, []byte("`--"+name+"`")) {
				t.Errorf("docs/configuration.md lacks --%s of %s", name, command)
			}
			for _, other := range append(commands, "version", "tag add", "notice send", "bench chat", "bench feed") {
				if said, _ := execute(t, other+" --help", variableOf(name)+"=1"); strings.Contains(said, "unknown variable") {
					t.Errorf("%s: %s", other, said)
				}
			}
		}
	}
}

func TestVersionNamesTheDataFormat(t *testing.T) {
	expectSays(t, "version", "(data format 3, go1.", false)
}

func TestTheDemoRefusesAnOpenAddress(t *testing.T) {
	t.Parallel()
	err := run(t.Context(), []string{"serve", "--demo", "--listen", ":0", "--data", ":memory:"}, console{out: io.Discard, err: io.Discard})
	if err == nil || !strings.Contains(err.Error(), "--demo-public") {
		t.Fatalf("the error does not name the remedy: %v", err)
	}
}

func TestABadSettingIsExplainedInOurOwnWords(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "webhooks.json")
	testenv.Must(t, os.WriteFile(empty, nil, 0o600))
	expectSays(t, "serve --webhooks "+empty, "or [] for none", true)
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team")
	expectSays(t, "serve --data :memory: --listen 127.0.0.1:0 --trace-url http://127.0.0.1:1", "OTEL_RESOURCE_ATTRIBUTES must be pairs", true)
}
