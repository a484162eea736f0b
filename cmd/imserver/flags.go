package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
)

func newFlags(command string) *flag.FlagSet {
	return flag.NewFlagSet("imserver "+command, flag.ContinueOnError)
}

// parseFlags reads each flag from its IMSERVER_ variable and then from the arguments, and returns the
// arguments that are not flags.
func parseFlags(flags *flag.FlagSet, args []string, c console) (rest []string, err error) {
	flags.SetOutput(io.Discard)
	if err := readEnvironment(flags, c); err != nil {
		return nil, err
	}
	for {
		switch err := flags.Parse(args); {
		case errors.Is(err, flag.ErrHelp):
			printHelp(flags, c)
			return nil, err
		case err != nil:
			return nil, explainFlagError(flags, err)
		case flags.NArg() == 0 || flags.NArg() < len(args) && args[len(args)-flags.NArg()-1] == "--":
			return append(rest, flags.Args()...), nil
		}
		rest, args = append(rest, flags.Arg(0)), flags.Args()[1:]
	}
}

// parseOnlyFlags is parseFlags for a command that takes nothing else.
func parseOnlyFlags(flags *flag.FlagSet, args []string, c console) error {
	rest, err := parseFlags(flags, args, c)
	if len(rest) > 0 {
		return fmt.Errorf("%s takes only flags, not %q", commandOf(flags), rest[0])
	}
	return err
}

func commandOf(flags *flag.FlagSet) string { return strings.TrimPrefix(flags.Name(), "imserver ") }

func variableOf(flagName string) string {
	return "IMSERVER_" + strings.ToUpper(strings.ReplaceAll(flagName, "-", "_"))
}

func flagNames(flags *flag.FlagSet) (names []string) {
	flags.VisitAll(func(f *flag.Flag) { names = append(names, f.Name) })
	return names
}

// readEnvironment refuses only a variable that is a typo of a flag. Any other may be
// for another command, or come from Kubernetes, which sets IMSERVER_PORT for a service of that name.
func readEnvironment(flags *flag.FlagSet, c console) error {
	for _, variable := range c.environ {
		name, value, _ := strings.Cut(variable, "=")
		suffix, ours := strings.CutPrefix(name, "IMSERVER_")
		if !ours || value == "" || suffix == "BIN" || strings.HasPrefix(suffix, "TEST_") {
			continue
		}
		given := strings.ToLower(strings.ReplaceAll(suffix, "_", "-"))
		switch meant := likeliest(given, flagNames(flags)); {
		case meant == given:
			if err := flags.Set(given, value); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		case meant != "" && isTypo(given, meant) && new(serveSettings).flags().Lookup(given) == nil:
			return fmt.Errorf("unknown variable %s; did you mean %s?", name, variableOf(meant))
		case commandOf(flags) != "serve":
		case meant != "":
			c.notef("imserver: ignoring %s; did you mean %s?\n", name, variableOf(meant))
		default:
			c.notef("imserver: ignoring %s, which is not a setting of serve\n", name)
		}
	}
	return nil
}

// explainFlagError rewords the flag package's errors, which spell a flag with one dash.
func explainFlagError(flags *flag.FlagSet, err error) error {
	given, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return errors.New(strings.NewReplacer("for flag -", "for --", "for -", "for --", "argument: -", "argument: --",
			"parse error", "write a number, true or false, or a duration such as 90s or 720h, as --help shows").Replace(err.Error()))
	}
	if meant := likeliest(given, flagNames(flags)); meant != "" {
		return fmt.Errorf("unknown flag --%s; did you mean --%s?", given, meant)
	}
	return fmt.Errorf("unknown flag --%s; %s --help lists them", given, flags.Name())
}

func printHelp(flags *flag.FlagSet, c console) {
	for _, command := range subcommands() {
		if command.name == commandOf(flags) {
			c.printf("%s: %s\n\n", flags.Name(), command.summary)
		}
	}
	flags.VisitAll(func(f *flag.Flag) {
		operand, usage := flag.UnquoteUsage(f)
		if f.DefValue != "" && f.DefValue != "false" && f.DefValue != "0" && f.DefValue != "0s" {
			usage += " (default " + f.DefValue + ")"
		}
		c.printf("  %s\n      %s\n", strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(operand)), usage)
	})
	if names := flagNames(flags); len(names) > 0 {
		c.printf("\nEach flag can also be set in the environment: --%s is %s.\n", names[0], variableOf(names[0]))
	}
}

// listFlag is a flag of values separated by commas.
func listFlag(flags *flag.FlagSet, into *[]string, name, usage string) {
	flags.Func(name, usage, func(value string) error {
		*into = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })
		return nil
	})
}
