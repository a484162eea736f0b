package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/imserver/imserver/client"
)

func userCommand(ctx context.Context, args []string, c console) error {
	return runAction(ctx, "user", args, c, []subcommand{
		{"find", "lists users; with a PREFIX, those whose ID or name starts with it", findUsers},
		{"ban", "USER closes their connections and refuses their tokens", banUser},
		{"unban", "USER ends their ban", changeUser("unban", "Lifted any ban.", func(ctx context.Context, admin *client.Admin, user string) error {
			_, err := admin.PutUser(ctx, user, client.UserEdit{Banned: new(false)})
			return err
		})},
		{"revoke", "USER refuses every token issued to them so far", changeUser("revoke", "Revoked their tokens.", func(ctx context.Context, admin *client.Admin, user string) error {
			return admin.Revoke(ctx, user)
		})},
		{"export", "USER prints all that they wrote or set, as JSON Lines", exportUser},
		{"erase", "USER ends them, and erases all that they wrote", eraseUser},
	})
}

func findUsers(ctx context.Context, args []string, c console) error {
	flags := newFlags("user find")
	limit := flags.Uint("limit", 50, "the most `users` to list; 0 lists all")
	admin, words, err := adminCommand(flags, args, c)
	if err != nil {
		return err
	}
	indexing := false
	err = listSome(c, *limit, "No user matches.", func(p client.Paging) (client.Page[client.Standing], error) {
		page, err := admin.FindUsers(ctx, strings.Join(words, " "), p)
		indexing = indexing || page.Indexing
		return page.Page, err
	}, func(user client.Standing) { c.printf("%s  %q%s\n", plain(user.ID), user.Name, standingOf(user)) })
	if indexing {
		c.notef("The server is still indexing users, so some may be missing.\n")
	}
	return err
}

func standingOf(user client.Standing) (notes string) {
	if user.Banned {
		notes += "  banned"
	}
	if !user.BannedUntil.IsZero() {
		notes += " until " + user.BannedUntil.Format(time.RFC3339)
	}
	if user.Hidden {
		notes += "  hidden"
	}
	return notes
}

// existingUser parses a command about one user. A misspelt ID must not make a user, or look like success.
func existingUser(ctx context.Context, flags *flag.FlagSet, args []string, c console) (*client.Admin, string, error) {
	admin, user, err := adminCommandWithOne(flags, args, c, "give one USER")
	if err != nil {
		return nil, "", err
	}
	_, err = admin.GetUser(ctx, user)
	return admin, user, err
}

func changeUser(action, done string, change func(context.Context, *client.Admin, string) error) func(context.Context, []string, console) error {
	return func(ctx context.Context, args []string, c console) error {
		admin, user, err := existingUser(ctx, newFlags("user "+action), args, c)
		if err == nil {
			err = change(ctx, admin, user)
		}
		if err == nil {
			c.printf("%s\n", done)
		}
		return err
	}
}

func banUser(ctx context.Context, args []string, c console) error {
	var until time.Time
	flags := newFlags("user ban")
	flags.Func("for", "end the ban after this `duration`, such as 72h (default: never)", func(text string) error {
		length, err := time.ParseDuration(text)
		if err != nil || length <= 0 {
			return errors.New("write a duration above 0, such as 72h")
		}
		until = time.Now().Add(length)
		return nil
	})
	admin, user, err := existingUser(ctx, flags, args, c)
	if err != nil {
		return err
	}
	var now client.Standing
	if until.IsZero() {
		now.Account, err = admin.PutUser(ctx, user, client.UserEdit{Banned: new(true)})
	} else {
		now, err = admin.BanUntil(ctx, user, until)
	}
	if err == nil {
		c.printf("%s%s\n", plain(user), standingOf(now))
	}
	return err
}

func mintToken(ctx context.Context, args []string, c console) error {
	flags := newFlags("token")
	ttl := flags.Duration("ttl", 0, "how long the token lasts, as a `duration` (default: the server's)")
	admin, user, err := adminCommandWithOne(flags, args, c, "give one USER, who is made if they are new")
	if err != nil {
		return err
	}
	token, err := admin.IssueToken(ctx, user, *ttl)
	if err == nil {
		c.printf("%s\n", token.Token)
	}
	return err
}

// plain quotes a user's text unless it is one word of characters that a terminal shows as they are.
func plain(text string) string {
	if quoted := strconv.Quote(text); text == "" || strings.Contains(text, " ") || quoted != fmt.Sprintf(`"%s"`, text) {
		return quoted
	}
	return text
}
