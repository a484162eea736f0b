package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	followEvery = 200 * time.Millisecond
	barWidth    = 30
)

func noticeCommand(ctx context.Context, args []string, c console) error {
	return runAction(ctx, "notice", args, c, []subcommand{
		{"send", "--title T --text T and --tag, --user or --all: count the audience, send, and show progress", sendNotice},
		{"status", "lists the latest broadcasts; with an ID, shows that one", noticeStatus},
		{"withdraw", "ID stops a broadcast and hides it from everyone", withdrawNotice},
	})
}

func draftFlags(flags *flag.FlagSet, d *client.BroadcastDraft) {
	repeated := func(into *[]string, name, usage string) { // not a list with commas, which an ID may hold
		flags.Func(name, usage+"; may be repeated", func(value string) error { *into = append(*into, value); return nil })
	}
	flags.StringVar(&d.Title, "title", "", "the notice's `title`")
	flags.StringVar(&d.Text, "text", "", "the notice's `text`")
	flags.Func("custom", "a JSON `object` for the application", func(value string) error { return json.Unmarshal([]byte(value), &d.Custom) })
	repeated(&d.Audience.Tags, "tag", "send to the users with this `tag`")
	repeated(&d.Audience.Users, "user", "send to this `user`")
	flags.BoolVar(&d.Audience.All, "all", false, "send to every user")
	repeated(&d.Audience.ExceptTags, "except-tag", "leave out the users with this `tag`")
	timeFlag(flags, &d.SendAt, "send-at", "when to start")
	timeFlag(flags, &d.ExpiresAt, "expires-at", "when it leaves users' lists")
	flags.BoolVar(&d.Push, "push", false, "also push it to the audience's phones and browsers")
	flags.StringVar(&d.ClientID, "client-id", "", "a `key` under which repeating the command sends nothing twice")
}

func timeFlag(flags *flag.FlagSet, into *time.Time, name, usage string) {
	const forms = "such as 2030-01-31T09:00:00+08:00, or 90m from now"
	flags.Func(name, usage+": a `time` "+forms, func(value string) error {
		if wait, err := time.ParseDuration(value); err == nil {
			*into = time.Now().Add(wait)
		} else if *into, err = time.Parse(time.RFC3339, value); err != nil {
			return errors.New("it must be a time " + forms)
		}
		return nil
	})
}

func sendNotice(ctx context.Context, args []string, c console) error {
	var draft client.BroadcastDraft
	flags := newFlags("notice send")
	draftFlags(flags, &draft)
	dryRun := flags.Bool("dry-run", false, "only count the audience")
	yes := flags.Bool("yes", false, "do not ask first; only a terminal is ever asked")
	noWait := flags.Bool("no-wait", false, "return once the server has accepted the broadcast")
	admin, rest, err := adminCommand(flags, args, c)
	if err != nil {
		return err
	} else if len(rest) > 0 {
		return fmt.Errorf("notice send takes only flags, not %q; a --title or --text of several words goes in quotes", rest[0])
	}
	total, err := admin.CountAudience(ctx, draft)
	if err != nil {
		return err
	}
	c.printf("Audience: %d.\n", total)
	if *dryRun {
		return nil
	}
	if !*yes && isTerminal(c.in) && !confirmed(ctx, c, "Send it?") {
		return errors.New("nothing was sent")
	}
	draft.ClientID = cmp.Or(draft.ClientID, rand.Text())
	b, err := admin.CreateBroadcast(ctx, draft)
	if refusal, ok := errors.AsType[*client.Error](err); err != nil && (!ok || refusal.Code == client.ErrUnavailable) {
		return fmt.Errorf("%w; it may have been accepted, so repeat the command with --client-id %s", err, draft.ClientID)
	} else if errors.Is(err, client.ErrConflict) {
		return errors.New("a broadcast was already accepted under this --client-id, and imserver notice status lists it; " +
			"this one differs, if only in a time counted from now, and was not sent")
	} else if err != nil {
		return err
	}
	c.printf("Broadcast %s is %s.\n", b.ID, b.State)
	if b.Duplicate {
		c.printf("It was already accepted under this --client-id.\n")
	}
	if *noWait || b.State == "scheduled" {
		return nil
	}
	return followBroadcast(ctx, admin, b, c)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func confirmed(ctx context.Context, c console, question string) bool {
	c.notef("%s [y/N] ", question)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(c.in).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// followBroadcast redraws one line on a terminal, and elsewhere adds a line now and then.
func followBroadcast(ctx context.Context, admin *client.Admin, b client.Broadcast, c console) (err error) {
	id, lines, redraw := b.ID, newProgress(c), isTerminal(c.err)
	for err == nil && (b.State == "running" || b.State == "scheduled") {
		if redraw {
			c.notef("\r%s\x1b[K", progressBar(b))
		} else {
			lines.report("%s", progressBar(b))
		}
		clock.Sleep(ctx, followEvery)
		b, err = admin.Broadcast(ctx, id)
	}
	if redraw {
		c.notef("\r\x1b[K")
	}
	if err != nil {
		return fmt.Errorf("%w; the broadcast goes on, and imserver notice status %s shows it", err, id)
	}
	c.printf("%s\n", progressBar(b))
	if b.State != "done" {
		return errors.New(strings.TrimSuffix("the broadcast is "+b.State+": "+b.Reason, ": "))
	}
	return nil
}

func progressBar(b client.Broadcast) string {
	filled := b.Delivered * barWidth / max(b.Total, b.Delivered, 1)
	if b.State == "done" {
		filled = barWidth
	}
	return fmt.Sprintf("[%-*s] %d of %d delivered, %s", barWidth, strings.Repeat("#", filled), b.Delivered, b.Total, b.State)
}

func printBroadcast(c console, b client.Broadcast) {
	c.printf("%s  %s  %-9s  %d of %d delivered  %.60q\n", b.ID, cmp.Or(b.SendAt, b.CreatedAt).Format(time.RFC3339), b.State, b.Delivered, b.Total, cmp.Or(b.Title, b.Text))
	if b.Reason != "" {
		c.printf("  %s\n", b.Reason)
	}
}

func noticeStatus(ctx context.Context, args []string, c console) error {
	flags := newFlags("notice status")
	wait := flags.Bool("wait", false, "with an ID, show progress until the broadcast ends")
	admin, ids, err := adminCommand(flags, args, c)
	switch {
	case err != nil:
		return err
	case len(ids) > 1 || *wait && len(ids) == 0:
		return errors.New("give one broadcast's ID")
	case len(ids) == 0:
		page, err := admin.Broadcasts(ctx, client.Paging{})
		for _, b := range page.Items {
			printBroadcast(c, b)
		}
		return err
	}
	b, err := admin.Broadcast(ctx, ids[0])
	if err != nil {
		return err
	}
	printBroadcast(c, b)
	if *wait {
		return followBroadcast(ctx, admin, b, c)
	}
	return nil
}

func withdrawNotice(ctx context.Context, args []string, c console) error {
	admin, id, err := adminCommandWithOne(newFlags("notice withdraw"), args, c, "give one broadcast's ID; imserver notice status lists them")
	if err != nil {
		return err
	}
	b, err := admin.Withdraw(ctx, id)
	if err == nil {
		printBroadcast(c, b)
	}
	return err
}
