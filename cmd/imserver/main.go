// Command imserver is a realtime messaging server, and the tools to operate it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"

	"github.com/imserver/imserver/timeline"
)

// console is all that a subcommand has of the process, so that tests can run one.
type console struct {
	in       io.Reader
	out, err io.Writer
	environ  []string
}

type subcommand struct {
	name, summary string
	run           func(ctx context.Context, args []string, c console) error
}

func subcommands() []subcommand {
	return []subcommand{
		{"serve", "run the server", serve},
		{"tag", "add, remove and list the users of tags", tagCommand},
		{"notice", "send, follow and withdraw broadcasts", noticeCommand},
		{"import", "bring in users, groups, messages and posts from a FILE of JSON Lines", importCommand},
		{"bench", "load a running server, to size a deployment", runBench},
		{"backup", "save a snapshot of a running embedded server", takeBackup},
		{"restore", "make a new data directory from a backup FILE", restore},
		{"check", "find faults in a stopped server's data, and repair them", checkData},
		{"migrate", "copy a stopped deployment's data to another store", migrateData},
		{"shards", "show or change a running cluster's number of shards", shards},
		{"parked", "list the events that fan-out gave up on, or retry them", parked},
		{"user", "find, ban, sign out, export and erase users", userCommand},
		{"token", "mint a token for a USER", mintToken},
		{"report", "list and close users' reports", reportCommand},
		{"push", "send a test push to a user's devices", pushCommand},
		{"version", "print the version", printVersion},
	}
}

func main() {
	logging.Disable() // go-redis would write plain text among the JSON lines; its failures reach the log anyway
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := run(ctx, os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr, os.Environ()})
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "imserver:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, c console) error {
	if len(args) == 2 && args[0] == "help" {
		args = []string{args[1], "--help"}
	}
	if len(args) == 0 || args[0] == "help" || isHelp(args[0]) {
		c.printf("Usage: imserver COMMAND [flags]\n\n")
		for _, command := range subcommands() {
			c.printf("  %-9s %s\n", command.name, command.summary)
		}
		c.printf("\nimserver COMMAND --help explains a command's flags.\n")
		return nil
	}
	var names []string
	for _, command := range subcommands() {
		if command.name == args[0] {
			return command.run(ctx, args[1:], c)
		}
		names = append(names, command.name)
	}
	if meant := likeliest(strings.TrimLeft(args[0], "-"), names); meant != "" {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], meant)
	}
	return fmt.Errorf("unknown command %q; imserver --help lists them", args[0])
}

// runAction runs the second word of a command such as "tag add".
func runAction(ctx context.Context, command string, args []string, c console, actions []subcommand) error {
	var names []string
	for _, action := range actions {
		names = append(names, action.name)
		if len(args) > 0 && args[0] == action.name {
			if slices.ContainsFunc(args, isHelp) {
				c.printf("imserver %s %s %s\n\n", command, action.name, action.summary)
			}
			return action.run(ctx, args[1:], c)
		}
	}
	if len(args) > 0 && !isHelp(args[0]) {
		return fmt.Errorf("%s takes one of %q first, not %q", command, names, args[0])
	}
	for _, action := range actions {
		c.printf("imserver %s %s %s\n", command, action.name, action.summary)
	}
	return nil
}

func isHelp(arg string) bool { return arg == "--help" || arg == "-h" }

// standardStream, in place of a file's name, is standard input or output.
const standardStream = "-"

// open opens a file to read, or standard input.
func (c console) open(path string) (io.ReadCloser, error) {
	if path == standardStream {
		return io.NopCloser(c.in), nil
	}
	return os.Open(path)
}

// printf writes to standard output. A failure there has nowhere to be reported.
func (c console) printf(format string, args ...any) { _, _ = fmt.Fprintf(c.out, format, args...) }

// notef writes to standard error.
func (c console) notef(format string, args ...any) { _, _ = fmt.Fprintf(c.err, format, args...) }

// version is the tag or commit that Go stamped into the binary.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

func printVersion(_ context.Context, args []string, c console) error {
	if err := parseOnlyFlags(newFlags("version"), args, c); err != nil {
		return err
	}
	c.printf("imserver %s (data format %d, %s, %s/%s)\n", version(), timeline.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
