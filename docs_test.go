package imserver_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

var (
	goFile      = regexp.MustCompile("`(\\w+/[\\w/]+\\.go)`")
	stepOfAPath = regexp.MustCompile(`(?m)^\| \d+ \|.*\| (.*) \|$`)
	function    = regexp.MustCompile("`(?:(\\w+)\\.)?(\\w+)`")
)

func read(t *testing.T, name string) string {
	content, err := os.ReadFile(name)
	testenv.Must(t, err)
	return string(content)
}

func TestTheContributorsPagesNameCodeThatExists(t *testing.T) {
	architecture := read(t, "docs/architecture.md")
	for _, file := range goFile.FindAllStringSubmatch(architecture+read(t, "CONTRIBUTING.md"), -1) {
		read(t, file[1])
	}
	steps := stepOfAPath.FindAllStringSubmatch(architecture, -1)
	if len(steps) == 0 {
		t.Fatal("the path of a message has no steps")
	}
	for _, step := range steps {
		for place := range strings.SplitSeq(step[1], ";") {
			names, files, _ := strings.Cut(place, " in ")
			source := read(t, goFile.FindStringSubmatch(files)[1])
			for _, name := range function.FindAllStringSubmatch(names, -1) {
				if !regexp.MustCompile(`(?m)^func (\(.*` + name[1] + `.*\) )?` + name[2] + `\(`).MatchString(source) {
					t.Errorf("%s is not in %s", name[0], files)
				}
			}
		}
	}
}
