package main

import (
	"flag"
	"fmt"
	"strings"
)

// parseFlags reads each flag from its IMSERVER_ variable and then from the arguments, and returns the
// arguments that are not flags.
func parseFlags(flags *flag.FlagSet, args []string, c console) (rest []string, err error) {
	flags.SetOutput(c.out)
	for _, variable := range c.environ {
		name, value, _ := strings.Cut(variable, "=")
		suffix, ours := strings.CutPrefix(name, "IMSERVER_")
		if f := flags.Lookup(strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))); ours && f != nil && value != "" {
			if err := flags.Set(f.Name, value); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	for {
		if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
			return rest, err
		}
		rest, args = append(rest, flags.Arg(0)), flags.Args()[1:]
	}
}

// listFlag is a flag of values separated by commas.
func listFlag(flags *flag.FlagSet, into *[]string, name, usage string) {
	flags.Func(name, usage, func(value string) error {
		*into = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
		return nil
	})
}
