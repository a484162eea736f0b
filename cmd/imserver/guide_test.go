package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	// shellStep is a command, and the comment under it that says what it prints.
	shellStep = regexp.MustCompile(`(?m)^([^#\n].*)\n(?:# (.*)\n)?`)
)

// stepRunner defines step, which runs a command and checks what it prints. A reader types more slowly than a
// list or a job catches up, so a read is repeated until then; a write never is.
const stepRunner = `
step() {
	local printed
	until printed=$(eval "$1"); [[ $printed == "$2" ]]; do
		if [[ $1 != *" GET "* || $SECONDS -gt $PATIENCE ]]; then
			printf '%s\nprinted %s\nand not %s\n' "$1" "$printed" "$2"
			exit 1
		fi
	done
}
`

// TestTheGuidesExamplesPrintWhatItSays starts the server with each example's own flags, and runs its commands.
func TestTheGuidesExamplesPrintWhatItSays(t *testing.T) {
	guide, err := os.ReadFile("../../docs/guide.md")
	testenv.Must(t, err)
	blocksOf := func(title string) (blocks []string) {
		_, section, _ := strings.Cut(string(guide), "\n## "+title+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, block := range shellBlock.FindAllStringSubmatch(section, -1) {
			blocks = append(blocks, block[1])
		}
		if len(blocks) < 3 {
			t.Fatalf("the guide has no example %q", title)
		}
		return blocks
	}
	shorthands := blocksOf("Workspaces")[1]
	for _, title := range []string{"Workspaces", "A social app among strangers"} {
		blocks := blocksOf(title)
		t.Run(title, func(t *testing.T) {
			const key = "IMSERVER_ADMIN_KEY=the-key-of-the-guide"
			address := startServer(t, strings.TrimPrefix(blocks[0], "imserver "), key)
			runSteps(t, address, key, shorthands, strings.Join(blocks[1:], ""))
		})
	}
}

// runSteps runs the manual's commands against a server, and checks what they print.
func runSteps(t *testing.T, address, key, shorthands, steps string) {
	testenv.Program(t, "curl")
	testenv.Program(t, "jq")
	bash := testenv.Program(t, "bash")
	script := stepRunner + shorthands
	for _, step := range shellStep.FindAllStringSubmatch(steps, -1) {
		if command, printed := step[1], step[2]; printed == "" {
			script += command + "\n"
		} else {
			script += fmt.Sprintf("step %s %s\n", shellQuote(command), shellQuote(printed))
		}
	}
	shell := exec.CommandContext(t.Context(), bash, "-e", "-c", strings.ReplaceAll(script, "localhost:8080", address))
	shell.Env = append(os.Environ(), key, fmt.Sprint("PATIENCE=", testenv.Patience.Seconds()))
	if said, err := shell.CombinedOutput(); err != nil || len(said) > 0 {
		t.Errorf("%v: %s", err, said)
	}
}

func shellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// startServer runs a serve command in memory until the test ends, and returns its address.
func startServer(t *testing.T, line, adminKey string) string {
	address := testenv.FreeAddress(t)
	environ := []string{adminKey, "IMSERVER_LISTEN=" + address, "IMSERVER_DATA=:memory:"}
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- run(ctx, strings.Fields(line), console{out: io.Discard, err: io.Discard, environ: environ})
	}()
	t.Cleanup(func() {
		stop()
		testenv.Must(t, <-ended)
	})
	testenv.Eventually(t, "the server", func() bool {
		if len(ended) > 0 {
			t.Fatalf("imserver %s ended", line)
		}
		response, err := http.Get("http://" + address + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	return address
}
