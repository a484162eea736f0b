package e2e

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestImportsPointInward(t *testing.T) {
	t.Parallel()
	const module = "github.com/imserver/imserver/"
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "../...").Output()
	if err != nil {
		t.Fatal(err)
	}
	const features, drivers = `conversation|feed|notice|session|sync|user`, `storage/.*|.*/gocql|.*/go-redis/.*|.*/cockroachdb/pebble/.*`
	ours := strings.NewReplacer(module, "./").Replace(string(listing))
	for packages, banned := range map[string]string{
		`internal/(timeline|dispatch)`: `\./(` + features + `|gateway|internal/(api|account|relation))|(\./)?(` + drivers + `)`,
		features:                       `\./gateway|.*/coder/websocket|(\./)?(` + drivers + `)`,
		`storage/.*`:                   `\./(` + features + `|gateway)`,
		`client`:                       `\./.*`,
	} {
		subject, forbidden, checked := regexp.MustCompile(`^\./(`+packages+`)$`), regexp.MustCompile(`^(`+banned+`)$`), 0
		for line := range strings.Lines(ours) {
			if names := strings.Fields(line); subject.MatchString(names[0]) {
				checked++
				for _, dependency := range names[1:] {
					if forbidden.MatchString(dependency) {
						t.Errorf("%s depends on %s", names[0], dependency)
					}
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", packages)
		}
	}
}
