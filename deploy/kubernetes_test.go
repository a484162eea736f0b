package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

func TestTheManifestsMatchKubernetesSchemas(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	validate := func(manifests string) ([]byte, error) {
		file := filepath.Join(t.TempDir(), "manifests.yaml")
		testenv.Must(t, os.WriteFile(file, []byte(manifests), 0o600))
		return exec.Command(testenv.Program(t, "kubernetes-validate"), "--strict", file).CombinedOutput()
	}
	manifests := read(t, "kubernetes.yaml")
	if said, err := validate(manifests); err != nil || strings.Count(string(said), "passed") != strings.Count(manifests, "\nkind:") {
		t.Errorf("%v\n%s", err, said)
	}
	if _, err := validate(strings.Replace(manifests, "readinessProbe", "readyProbe", 1)); err == nil {
		t.Error("a misspelt field passed")
	}
}
