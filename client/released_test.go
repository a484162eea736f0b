package client

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var release = flag.String("release", "", "record the API of the client in this `directory` as the released one")

// The generator takes a field's type from the server's, so a change there could break programs unseen.
func TestTheReleasedAPIStays(t *testing.T) {
	const record = "testdata/released.txt"
	if *release != "" {
		if err := os.WriteFile(record, []byte(strings.Join(exportedAPI(t, *release), "")), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	released, err := os.ReadFile(record)
	if err != nil {
		t.Fatal(err)
	}
	present := exportedAPI(t, ".")
	for line := range strings.Lines(string(released)) {
		if !slices.Contains(present, line) {
			t.Errorf("internal/openapi/go_names.txt must keep %s", line)
		}
	}
}

// exportedAPI returns a line for each exported function, with its signature, and for each struct's field.
func exportedAPI(t *testing.T, dir string) (lines []string) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
		file, err := parser.ParseFile(gotoken.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.FileExports(file)
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				if receiver := typesOf(node.Recv); receiver == nil || ast.IsExported(strings.TrimPrefix(receiver[0], "*")) {
					lines = append(lines, fmt.Sprintln(receiver, node.Name, typesOf(node.Type.Params), typesOf(node.Type.Results)))
				}
			case *ast.TypeSpec:
				if object, ok := node.Type.(*ast.StructType); ok {
					for _, f := range object.Fields.List {
						lines = append(lines, fmt.Sprintln(node.Name, f.Names, types.ExprString(f.Type)))
					}
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func typesOf(list *ast.FieldList) (all []string) {
	if list == nil {
		return nil
	}
	for _, f := range list.List {
		all = append(all, slices.Repeat([]string{types.ExprString(f.Type)}, max(len(f.Names), 1))...)
	}
	return all
}
