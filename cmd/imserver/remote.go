package main

import (
	"errors"
	"flag"

	"github.com/imserver/imserver/client"
)

// remote is the running server that a command talks to.
type remote struct{ url, adminKey string }

func (r *remote) flags(flags *flag.FlagSet) {
	flags.StringVar(&r.url, "server", "http://127.0.0.1:8080", "the server's `URL`")
	flags.StringVar(&r.adminKey, "admin-key", "", "the server's admin `key`")
}

func (r *remote) check() error {
	if r.adminKey == "" {
		return errors.New("--admin-key is required")
	}
	return nil
}

func (r *remote) admin() (*client.Admin, error) { return client.NewAdmin(r.url, r.adminKey), r.check() }

// adminCommand parses the flags of a command that calls a server, and returns the other arguments.
func adminCommand(flags *flag.FlagSet, args []string, c console) (*client.Admin, []string, error) {
	var at remote
	at.flags(flags)
	rest, err := parseFlags(flags, args, c)
	if err != nil {
		return nil, nil, err
	}
	admin, err := at.admin()
	return admin, rest, err
}

// adminCommandWithOne is adminCommand for a command of one argument. usage is the error for any other number.
func adminCommandWithOne(flags *flag.FlagSet, args []string, c console, usage string) (*client.Admin, string, error) {
	admin, rest, err := adminCommand(flags, args, c)
	if err != nil {
		return nil, "", err
	}
	if len(rest) != 1 {
		return nil, "", errors.New(usage)
	}
	return admin, rest[0], nil
}

// adminCommandWithNone is adminCommand for a command that takes only flags.
func adminCommandWithNone(flags *flag.FlagSet, args []string, c console) (*client.Admin, error) {
	var at remote
	at.flags(flags)
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return nil, err
	}
	return at.admin()
}

func eachItem[T any](list func(client.Paging) (client.Page[T], error), visit func(T)) error {
	for paging := (client.Paging{Limit: 500}); ; {
		page, err := list(paging)
		for _, item := range page.Items {
			visit(item)
		}
		paging.Cursor = page.NextCursor
		if err != nil || !page.HasMore {
			return err
		}
	}
}

// listSome prints up to limit items of a list, or all with 0, and says so if there are none or more.
func listSome[T any](c console, limit uint, none string, list func(client.Paging) (client.Page[T], error), show func(T)) error {
	var met uint
	err := eachItem(func(p client.Paging) (client.Page[T], error) {
		if limit > 0 && met > limit {
			return client.Page[T]{}, nil
		}
		return list(p)
	}, func(item T) {
		met++
		if limit == 0 || met <= limit {
			show(item)
		}
	})
	if err == nil && met == 0 {
		c.notef("%s\n", none)
	} else if limit > 0 && met > limit {
		c.notef("There are more; --limit 0 lists all.\n")
	}
	return err
}
