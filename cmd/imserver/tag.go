package main

import (
	"context"
	"errors"
	"slices"

	"github.com/imserver/imserver/client"
)

// usersPerEdit keeps a request of the longest IDs within the limit of a JSON body.
const usersPerEdit = 900

func tagCommand(ctx context.Context, args []string, c console) error {
	return runAction(ctx, "tag", args, c, []subcommand{
		{"add", "TAG USER… or TAG --file LIST: add users to a tag, which is made if it is new", addToTag},
		{"remove", "TAG USER… takes users out of a tag; TAG --all deletes the tag", removeFromTag},
		{"list", "lists the tags and their sizes; with a TAG, its users", listTags},
	})
}

func addToTag(ctx context.Context, args []string, c console) error {
	var options client.TagListOptions
	flags := newFlags("tag add")
	file := flags.String("file", "", "CSV or text `list` of users, or - for standard input")
	flags.StringVar(&options.Column, "column", "", "`header` of the list's user IDs, if it is not user, user_id, uid or id")
	flags.BoolVar(&options.Create, "create", false, "create the users who do not exist, who are otherwise skipped")
	admin, rest, err := adminCommand(flags, args, c)
	var result client.TagResult
	switch {
	case err != nil:
	case len(rest) == 0 || (*file == "") == (len(rest) == 1):
		err = errors.New("give a TAG, and then either users or --file")
	case *file == "":
		result, err = editTag(ctx, admin, rest, func(users []string) client.TagEdit { return client.TagEdit{Add: users, Create: options.Create} })
	default:
		result, err = uploadTag(ctx, admin, rest[0], *file, options, c)
	}
	if err != nil {
		return err
	}
	c.printf("Added %d. The tag now has %d.\n", result.Added, result.Size)
	if options.Create {
		c.printf("New users: %d.\n", result.Created)
	}
	if result.Unknown > 0 {
		c.printf("Skipped %d that are not users, such as %q; --create makes them.\n", result.Unknown, result.UnknownSample)
	}
	return nil
}

func uploadTag(ctx context.Context, admin *client.Admin, tag, path string, options client.TagListOptions, c console) (client.TagResult, error) {
	list, err := c.open(path)
	if err != nil {
		return client.TagResult{}, err
	}
	defer list.Close()
	return admin.UploadTag(ctx, tag, &metered{Reader: list, progress: newProgress(c)}, options)
}

func editTag(ctx context.Context, admin *client.Admin, tagAndUsers []string, edit func([]string) client.TagEdit) (all client.TagResult, _ error) {
	for users := range slices.Chunk(tagAndUsers[1:], usersPerEdit) {
		r, err := admin.EditTag(ctx, tagAndUsers[0], edit(users))
		if err != nil {
			return all, err
		}
		all.Added, all.Removed, all.Unknown, all.Size = all.Added+r.Added, all.Removed+r.Removed, all.Unknown+r.Unknown, r.Size
		all.Created += r.Created
		if len(r.UnknownSample) > len(all.UnknownSample) {
			all.UnknownSample = r.UnknownSample
		}
	}
	return all, nil
}

func removeFromTag(ctx context.Context, args []string, c console) error {
	flags := newFlags("tag remove")
	all := flags.Bool("all", false, "delete the whole tag")
	admin, rest, err := adminCommand(flags, args, c)
	if err != nil {
		return err
	} else if len(rest) == 0 || *all != (len(rest) == 1) {
		return errors.New("give a TAG, and then either users or --all")
	}
	if _, err := admin.TagUsers(ctx, rest[0], client.Paging{Limit: 1}); err != nil {
		return err // a misspelt tag must not look like success
	}
	if *all {
		if err = admin.DeleteTag(ctx, rest[0]); err == nil {
			c.printf("Deleted the tag.\n")
		}
		return err
	}
	result, err := editTag(ctx, admin, rest, func(users []string) client.TagEdit { return client.TagEdit{Remove: users} })
	if err == nil {
		c.printf("Removed %d. The tag now has %d.\n", result.Removed, result.Size)
	}
	return err
}

func listTags(ctx context.Context, args []string, c console) error {
	admin, rest, err := adminCommand(newFlags("tag list"), args, c)
	switch {
	case err != nil:
		return err
	case len(rest) > 1:
		return errors.New("give at most one TAG")
	case len(rest) == 1:
		return eachItem(func(p client.Paging) (client.Page[client.UserRef], error) { return admin.TagUsers(ctx, rest[0], p) },
			func(member client.UserRef) { c.printf("%s\n", member.User) })
	}
	return eachItem(func(p client.Paging) (client.Page[client.Tag], error) { return admin.Tags(ctx, p) },
		func(tag client.Tag) { c.printf("%10d  %s\n", tag.Size, tag.Tag) })
}
