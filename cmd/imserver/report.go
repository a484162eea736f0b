package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/imserver/imserver/client"
)

func reportCommand(ctx context.Context, args []string, c console) error {
	return runAction(ctx, "report", args, c, []subcommand{
		{"list", "lists the open reports, newest first", listReports},
		{"close", "ID… closes reports, which erases their copies of the content", closeReports},
	})
}

func listReports(ctx context.Context, args []string, c console) error {
	flags := newFlags("report list")
	state := flags.String("state", "open", "`state` of the reports: open or closed")
	limit := flags.Uint("limit", 50, "the most `reports` to list; 0 lists all")
	admin, err := adminCommandWithNone(flags, args, c)
	if err != nil {
		return err
	}
	return listSome(c, *limit, "There are no such reports.", func(p client.Paging) (client.Page[client.Report], error) {
		return admin.Reports(ctx, *state, p)
	}, func(r client.Report) {
		c.printf("%s  %s  %s reports %s: %q\n", r.ID, r.CreatedAt.Format(time.RFC3339), plain(cmp.Or(r.Reporter, "a filter")), targetOf(r), r.Reason)
		if said := wordsOf(r); said != "" {
			c.printf("    %s\n", said)
		}
	})
}

func targetOf(r client.Report) string {
	switch {
	case r.User != "":
		return "the user " + plain(r.User)
	case r.Conv != "" && r.Seq == 0:
		return fmt.Sprintf("the name of %s, by %s", plain(r.Conv), plain(r.Author))
	case r.Comment != "":
		return fmt.Sprintf("comment %s on post %s, by %s", r.Comment, r.Post, plain(r.Author))
	case r.Post != "":
		return fmt.Sprintf("post %s, by %s", r.Post, plain(r.Author))
	}
	return fmt.Sprintf("message %d of %s, by %s", r.Seq, plain(r.Conv), plain(r.Author))
}

// wordsOf quotes the text or the name in a report's content, and its links.
func wordsOf(r client.Report) (said string) {
	var content struct {
		Text, Name, Emoji, Avatar string
		Attachments               []client.Attachment
	}
	_ = json.Unmarshal(r.Content, &content) // a closed report has none
	if words := content.Text + content.Name + content.Emoji; words != "" {
		said = fmt.Sprintf("%q", words)
	}
	if content.Avatar != "" {
		said += "  " + plain(content.Avatar)
	}
	for _, a := range content.Attachments {
		said += "  " + plain(a.URL)
	}
	return said
}

func closeReports(ctx context.Context, args []string, c console) error {
	admin, ids, err := adminCommand(newFlags("report close"), args, c)
	if err != nil {
		return err
	}
	if len(ids) == 0 {
		return errors.New("give the ID of each report")
	}
	for _, id := range ids {
		if _, err := admin.CloseReport(ctx, id); err != nil {
			return err
		}
		c.printf("Closed %s.\n", id)
	}
	return nil
}
