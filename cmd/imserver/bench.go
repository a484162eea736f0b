package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/cmd/imserver/internal/bench"
)

const benchUsage = `Usage: imserver bench chat|group|mixed|channel|feed|notice|connect|bystander|operations [flags]

Loads a running server and checks delivery. The users and messages that it makes
stay there, so use a server that you can throw away, run with --rate-limit 0
for all but bystander.

imserver bench chat --help explains that benchmark's flags.
`

func runBench(ctx context.Context, args []string, c console) error {
	if len(args) == 0 || isHelp(args[0]) {
		c.printf("%s", benchUsage)
		return nil
	}
	flags := newFlags("bench " + args[0])
	benchmark := benchFlags(ctx, args[0], flags, c)
	if benchmark == nil {
		return fmt.Errorf("unknown benchmark %q; there are chat, group, mixed, channel, feed, notice, connect, bystander and operations", args[0])
	}
	var at remote
	at.flags(flags)
	patience := flags.Duration("patience", time.Minute, "how long a message may take before it counts as lost")
	asJSON := flags.Bool("json", false, "print the report as JSON")
	if err := parseOnlyFlags(flags, args[1:], c); err != nil {
		return err
	}
	if err := at.check(); err != nil {
		return err
	}
	report, err := bench.Run(ctx, bench.Target{Server: at.url, AdminKey: at.adminKey, Patience: *patience, Progress: c.err}, benchmark)
	switch {
	case len(report.Phases) == 0:
		return err
	case *asJSON:
		defer c.printf("\n")
		return errors.Join(err, json.MarshalWrite(c.out, report, json.Deterministic(true)))
	}
	return errors.Join(err, report.WriteText(c.out))
}

// benchFlags returns the named benchmark, which parsing the flags fills in, or nil.
func benchFlags(ctx context.Context, name string, flags *flag.FlagSet, c console) bench.Benchmark {
	switch name {
	case "chat":
		b := new(bench.Chat)
		trafficFlags(flags, &b.Traffic)
		flags.IntVar(&b.Conns, "conns", 1000, "connected `users`, in pairs")
		flags.IntVar(&b.Churn, "churn", 0, "`pairs` a second that leave and are replaced by new users")
		flags.DurationVar(&b.Reads, "reads", 0, "how long to read pages of history afterwards, and then of sync")
		return b
	case "group":
		b := new(bench.Group)
		trafficFlags(flags, &b.Traffic)
		flags.IntVar(&b.Groups, "groups", 10, "`number` of groups")
		flags.IntVar(&b.Members, "members", 100, "connected `users` in each group")
		flags.IntVar(&b.Senders, "senders", 2, "`members` of each group who write")
		return b
	case "mixed":
		return mixedFlags(flags)
	case "channel":
		return channelFlags(flags)
	case "feed":
		return feedFlags(flags)
	case "notice":
		b := new(bench.Notice)
		flags.IntVar(&b.Users, "users", 100_000, "`size` of the audience")
		flags.IntVar(&b.Conns, "conns", 100, "`users` in the audience who are connected")
		flags.IntVar(&b.Verify, "verify", 2000, "`users` whose notices are listed afterwards")
		return b
	case "connect":
		return connectFlags(ctx, flags, c)
	case "bystander":
		b := new(bench.Bystander)
		tableFlags(flags, &b.Operations, &b.Seed)
		bystanderFlags(flags, &b.Bystanders)
		flags.DurationVar(&b.Duration, "duration", time.Second, "how long each operation is called")
		flags.Float64Var(&b.Scale, "scale", 1, "`share` of each limit that the states and the requests reach")
		flags.IntVar(&b.RateLimit, "rate-limit", 50, "`writes` a second that the server allows a user")
		return b
	case "operations":
		b := new(bench.Operations)
		tableFlags(flags, &b.Operations, &b.Seed)
		flags.IntVar(&b.Size, "size", 100, "`items` in each list of the small store")
		flags.IntVar(&b.Samples, "samples", 25, "`requests` behind each median")
		return b
	}
	return nil
}

func tableFlags(flags *flag.FlagSet, operations *[]string, seed *uint64) {
	*operations = []string{"*"}
	listFlag(flags, operations, "operations", "`names` of the operations to run, separated by commas; * matches any text (default all)")
	flags.Uint64Var(seed, "seed", 1, "`number` from which the inputs are drawn")
}

func trafficFlags(flags *flag.FlagSet, t *bench.Traffic) {
	flags.IntVar(&t.InFlight, "in-flight", 1, "`messages` that each sender may have under way")
	flags.IntVar(&t.Rate, "rate", 0, "`messages` a second in all; 0 is as fast as they are delivered")
	flags.IntVar(&t.Size, "size", 128, "`bytes` of text in a message")
	flags.DurationVar(&t.Warmup, "warmup", 2*time.Second, "how long to send before measuring")
	flags.DurationVar(&t.Duration, "duration", 10*time.Second, "how long to measure")
}

func feedFlags(flags *flag.FlagSet) *bench.Feed {
	b := &bench.Feed{Modes: []string{"push", "hybrid", "pull"}}
	flags.IntVar(&b.Users, "users", 2000, "`number` of users")
	flags.IntVar(&b.Follows, "follows", 50, "`authors` whom each user follows")
	flags.IntVar(&b.Hot, "hot", 10, "`authors` whom everyone follows, and whom hybrid pulls")
	flags.IntVar(&b.Posts, "posts", 2000, "`number` of posts in each mode")
	listFlag(flags, &b.Modes, "modes", "which `modes` of push, hybrid and pull to run, separated by commas (default all)")
	flags.IntVar(&b.Readers, "readers", 64, "`pages` being read at once")
	flags.IntVar(&b.Rate, "rate", 0, "`pages` a second to hold, after finding the peak")
	flags.DurationVar(&b.Duration, "duration", 10*time.Second, "how long each reading lasts")
	flags.StringVar(&b.Ranking, "ranking", "", "`name` of a ranking to read by, five pages at a time, in place of the modes")
	flags.IntVar(&b.Likes, "likes", 2000, "`number` of likes, with --ranking")
	listFlag(flags, &b.Thresholds, "thresholds", "`numbers` of followers, or auto, to compare on a skewed load in place of the modes, separated by commas")
	flags.IntVar(&b.Pages, "pages", 8000, "`number` of pages read beside the posts, with --thresholds")
	flags.StringVar(&b.Reuse, "reuse", "", "user `prefix` of an earlier run with --ranking or --thresholds, to skip its preparation")
	return b
}

func connectFlags(ctx context.Context, flags *flag.FlagSet, c console) *bench.Connect {
	b := new(bench.Connect)
	flags.IntVar(&b.Conns, "conns", 1000, "connected `users`, in pairs")
	flags.DurationVar(&b.Idle, "idle", 5*time.Second, "how long they sit idle before the server's memory is read")
	flags.IntVar(&b.Missed, "missed", 5, "`messages` that each user sends while all are away")
	flags.Func("restart", "shell `command` that restarts the server, to measure catching up after that too", func(command string) error {
		b.Restart = func() error {
			shell := exec.CommandContext(ctx, "sh", "-c", command)
			shell.Stdout, shell.Stderr = c.err, c.err
			if err := shell.Run(); err != nil {
				return fmt.Errorf("--restart: %w", err)
			}
			return nil
		}
		return nil
	})
	return b
}

func bystanderFlags(flags *flag.FlagSet, b *bench.Bystanders) {
	flags.IntVar(&b.Rate, "rate", 50, "`messages` a second among the bystanders")
	flags.DurationVar(&b.Calm, "calm", 5*time.Second, "how long the bystanders are first measured alone")
}

func mixedFlags(flags *flag.FlagSet) *bench.Mixed {
	b := new(bench.Mixed)
	bystanderFlags(flags, &b.Bystanders)
	flags.IntVar(&b.Members, "members", 2000, "`users` in the large group")
	flags.IntVar(&b.Conns, "conns", 100, "`members` who are connected")
	flags.IntVar(&b.Burst, "burst", 200, "`messages` that the group gets at once")
	return b
}

func channelFlags(flags *flag.FlagSet) *bench.Channel {
	b := &bench.Channel{Loads: []string{"costs", "deliveries", "streams"}}
	listFlag(flags, &b.Loads, "loads", "which `loads` of costs, deliveries and streams to run, separated by commas (default all)")
	flags.IntVar(&b.Members, "members", 100_000, "`users` in the large channel")
	flags.IntVar(&b.Samples, "samples", 10_000, "`requests` behind each cost")
	flags.IntVar(&b.Conns, "conns", 1000, "`members` who are connected for the deliveries")
	flags.IntVar(&b.InFlight, "in-flight", 8, "`messages` under way at once in the deliveries")
	flags.IntVar(&b.Answers, "streams", 200, "`messages` streamed at once")
	flags.IntVar(&b.Parts, "parts", 20, "`parts` a second in each stream")
	flags.DurationVar(&b.Duration, "duration", 10*time.Second, "how long the deliveries and the streams last")
	bystanderFlags(flags, &b.Bystanders)
	return b
}
