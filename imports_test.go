package imserver_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

// layers are from the bottom up. A package imports only from its own layer and those below.
var layers = []string{
	`timeline/(bus|clock|codec|problem|recent)|gateway/buffer|storage/scratch|search/words`,
	`timeline`,
	`timeline/.*|gateway/tracing`,
	`gateway/api(/.*)?|importer/importfile|feed/inbox`,
	`user/(account|personal|reach|relation)|webhook|storage/.*`,
	`sync|session|files|files/internal/.*|preview`,
	features,
	upper, // and any package that no layer names, so that a new feature needs no line here
	`gateway|web`,
	`internal/.*`,
	``, // the server
	`client|cmd/.*|examples.*|deploy|scripts/.*|test/.*`,
}

const (
	features = `conversation|conversation/.*|feed|feed/internal/.*|notice|user`
	upper    = `importer|search|push|moderation|control|(search|push|moderation|control)/.*`
	drivers  = `.*/gocql|.*/jackc/.*|.*/go-redis/.*|.*/cockroachdb/pebble/.*`
	sockets  = `.*/coder/websocket`
)

func matches(pattern, name string) bool {
	return regexp.MustCompile(`^(` + pattern + `)$`).MatchString(name)
}

func layerOf(name string) int {
	if i := slices.IndexFunc(layers, func(layer string) bool { return matches(`\./(`+layer+`)`, name) }); i >= 0 {
		return i
	}
	return slices.Index(layers, upper)
}

// imports lists each of the module's packages with the packages in a field of go list. Its own start with "./".
func imports(t *testing.T, field string) map[string][]string {
	const module = "github.com/imserver/imserver"
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(strings.NewReplacer(module+"/", "./", module, "./").Replace(string(listing))) {
		names := strings.Fields(line)
		all[names[0]] = names[1:]
	}
	return all
}

func TestImportsRunOneWay(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, imported := range imports(t, "Imports") {
		for _, other := range imported {
			if strings.HasPrefix(other, "./") && layerOf(other) > layerOf(name) {
				t.Errorf("%s imports %s, which is above it", name, other)
			}
		}
	}
}

func TestEachPartKnowsOnlyWhatItShould(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const everyFeature = features + `|` + upper + `|sync|session|files|webhook|user/.*`
	for _, rule := range []struct{ field, packages, banned string }{
		{"Deps", `timeline|` + everyFeature, `\./storage/(pebble|postgres|cassandra|redis|s3|disk|bleve|opensearch|journal)|` + drivers + `|` + sockets},
		{"Deps", `timeline.*|gateway.*|storage/.*|` + everyFeature, `\./internal/.*`}, // which is above them all
		{"Deps", `client`, `\./.*`},
		{"Imports", `examples/.*`, `\./(.*/)?internal/.*|\./test/.*`},
	} {
		checked := 0
		for name, imported := range imports(t, rule.field) {
			isFeature := layers[layerOf(name)] == upper // which takes in the new ones
			if !matches(`\./(`+rule.packages+`)`, name) && (!isFeature || !strings.Contains(rule.packages, upper)) {
				continue
			}
			checked++
			for _, other := range imported {
				if matches(rule.banned, other) {
					t.Errorf("%s depends on %s", name, other)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", rule.packages)
		}
	}
}
