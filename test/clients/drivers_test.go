package clients

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

// A driver runs a client until its input ends, or the context does.
type driver func(ctx context.Context, url, user string, in *os.File, out io.Writer) error

var languages = map[string]func(testing.TB) driver{
	"Go": func(testing.TB) driver { return driveGo },
	"JavaScript": func(t testing.TB) driver {
		return program(t, testenv.Program(t, "node"), "--experimental-websocket", "--no-warnings", "drivers/driver.mjs")
	},
	"Python": func(t testing.TB) driver {
		return program(t, testenv.Program(t, "imserver-python"), "-u", "-X", "utf8", "drivers/driver.py")
	},
	"Dart": func(t testing.TB) driver {
		dart, compiled := testenv.Program(t, "dart"), filepath.Join(t.TempDir(), "driver.dill")
		output, err := exec.Command(dart, "compile", "kernel", "-o", compiled, "drivers/driver.dart").CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return program(t, dart, compiled)
	},
	"Kotlin": func(t testing.TB) driver {
		java := testenv.Program(t, "java")
		testenv.Program(t, "mvn")
		var complaints strings.Builder
		build := exec.Command("../../scripts/kotlin", "driver")
		build.Stderr = &complaints
		arguments, err := build.Output()
		if err != nil {
			t.Fatalf("%v: %s", err, &complaints)
		}
		return program(t, java, strings.Split(strings.TrimSpace(string(arguments)), "\n")...)
	},
}

func program(t testing.TB, path string, arguments ...string) driver {
	return func(ctx context.Context, url, user string, in *os.File, out io.Writer) error {
		var complaints strings.Builder
		cmd := exec.CommandContext(ctx, path, arguments...)
		cmd.Args = append(cmd.Args, url, user)
		cmd.Env = append(os.Environ(), "PYTHONPATH=../../sdk/python/src")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out, &complaints
		err := cmd.Run()
		if complaints.Len() > 0 {
			t.Logf("%s wrote:\n%s", user, &complaints)
		}
		return err
	}
}

func driveGo(ctx context.Context, url, user string, in *os.File, out io.Writer) error {
	say := func(words ...any) { _, _ = fmt.Fprintln(out, words...) }
	token := func(context.Context) (string, error) {
		response, err := http.Get(url + "/token")
		if err != nil {
			return "", err
		}
		text, err := io.ReadAll(response.Body)
		return string(text), errors.Join(err, response.Body.Close())
	}
	conn, err := client.New(url, token).ConnectWithChannels(ctx, "now", nil)
	if err != nil {
		return err
	}
	say("state connected")
	queued := make(chan *client.Pending, 100)
	var tasks sync.WaitGroup
	tasks.Go(func() { tellUpdates(ctx, conn, say) })
	tasks.Go(func() {
		for pending := range queued {
			message, err := pending.Wait(ctx)
			if err != nil {
				say("outbox failed", codeOf(err))
			} else {
				say("outbox sent", message.Text)
			}
		}
	})
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		conv, text, _ := strings.Cut(lines.Text(), " ")
		queued <- conn.Enqueue(client.Draft{Conv: conv, Text: text})
	}
	close(queued)
	conn.Close()
	tasks.Wait()
	return lines.Err()
}

func tellUpdates(ctx context.Context, conn *client.Conn, say func(...any)) {
	tell := func(topic string, reset bool, events []client.Event) {
		if reset {
			say(topic, "reset")
		}
		for _, event := range events {
			if event.Type == "message.created" && event.Message.From != "" && event.Message.From != conn.User() {
				say(topic, event.Message.Text)
			}
		}
	}
	for {
		update, err := conn.Next(ctx)
		if err != nil {
			if !errors.Is(err, client.ErrClosed) {
				say("state ended", codeOf(err))
			}
			return
		}
		tell("message", update.Reset, update.Events)
		if update.Channel != nil {
			tell("channel", update.Channel.Reset, update.Channel.Events)
		}
	}
}

func codeOf(err error) client.Code {
	code, _ := errors.AsType[client.Code](err)
	return code
}
