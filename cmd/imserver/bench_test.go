package main

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/cmd/imserver/internal/bench"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func benchOn(t *testing.T, s *servertest.Server, args string) (string, error) {
	var out bytes.Buffer
	environ := []string{"IMSERVER_SERVER=" + s.URL, "IMSERVER_ADMIN_KEY=" + servertest.AdminKey}
	err := run(t.Context(), strings.Fields("bench "+args), console{out: &out, err: io.Discard, environ: environ})
	return out.String(), err
}

func TestEachBenchmarkRunsWhole(t *testing.T) {
	testenv.Slow(t)
	const brief = " --warmup 0 --duration 300ms"
	for args, want := range map[string][]string{
		"chat --conns 6 --in-flight 3 --churn 20 --reads 100ms" + brief: {"connect", "send", "history", "sync"},
		"group --groups 2 --members 5 --rate 50" + brief:                {"connect", "send"},
		"connect --conns 10 --idle 0":                                   {"connect", "send while away", "reconnect"},
		"notice --users 50 --conns 5":                                   {"tag", "broadcast", "verify"},
		"feed --users 30 --follows 8 --hot 2 --posts 45 --readers 2 --duration 100ms": {
			"import", "first read", "push: post and fan out", "push: read at peak",
			"hybrid: post and fan out", "hybrid: read at peak", "pull: post and fan out", "pull: read at peak",
		},
	} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			t.Parallel()
			out, err := benchOn(t, servertest.Start(t, servertest.Sharded), args+" --json")
			var report bench.Report
			if err != nil || json.Unmarshal([]byte(out), &report) != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			var phases []string
			for _, p := range report.Phases {
				if phases = append(phases, p.Name); p.Count == 0 {
					t.Errorf("%s counted nothing", p.Name)
				}
			}
			if !slices.Equal(phases, want) {
				t.Errorf("got the phases %q, want %q", phases, want)
			}
		})
	}
}

func TestBenchRefusesBadSettings(t *testing.T) {
	s := servertest.Start(t)
	for args, want := range map[string]string{
		"chats":                    "unknown benchmark",
		"chat --conns 3":           "--conns must be even",
		"group --senders 101":      "--senders must be from 1 to 100",
		"feed --modes push,shove":  `"shove"`,
		"feed --users 10":          "--follows must be from 1 to 9",
		"notice --admin-key wrong": "unauthorized",
	} {
		if _, err := benchOn(t, s, args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
