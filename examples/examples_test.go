package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/imserver/imserver/test/testenv"
)

// Each example checks what it shows, so it only has to succeed.
func TestEachExampleRunsInAModuleOfItsOwn(t *testing.T) {
	goTool := testenv.Program(t, "go")
	root, err := filepath.Abs("..")
	testenv.Must(t, err)
	mains, err := filepath.Glob("*/main.go")
	if testenv.Must(t, err); len(mains) == 0 {
		t.Fatal("there are no examples")
	}
	for _, main := range mains {
		t.Run(filepath.Dir(main), func(t *testing.T) {
			dir, steps := filepath.Dir(main), [][]string{{"run", "."}}
			if _, err := os.Stat(filepath.Join(dir, "go.mod")); err != nil { // so a copy is made into a module
				source := os.DirFS(dir)
				// In a workspace the server's packages come from the build cache. As a required module they would be compiled again.
				dir, steps = t.TempDir(), [][]string{{"mod", "init", "example"}, {"work", "init", ".", root}, {"run", "."}}
				testenv.Must(t, os.CopyFS(dir, source))
			}
			for _, args := range steps {
				command := exec.CommandContext(t.Context(), goTool, args...)
				command.Dir, command.Env = dir, append(os.Environ(), "GOWORK=")
				if output, err := command.CombinedOutput(); err != nil {
					t.Fatalf("go %s: %v\n%s", args, err, output)
				}
			}
		})
	}
}
