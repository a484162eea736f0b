package openapi

import (
	_ "embed"
	"fmt"
	"go/ast"
	"go/parser"
	"go/types"
	"regexp"
	"strings"
)

// goNames has the names that the Go client has released, and explains its own format.
//
//go:embed go_names.txt
var goNames string

// goMethod is a method of the Go client, without its context and its error.
type goMethod struct {
	op, receiver, name, result, doc string
	parameters                      []goField
	values                          map[string]string // Go expressions, by the request's field
	contentType                     string            // the expression for an upload's
	returns                         string            // the one field of the response that is the result, if not all
}

// goField is a field of a struct, or a parameter.
type goField struct{ key, name, goType, option, doc string }

// goStruct is a type of the Go client. It has the fields of every schema that it stands for.
type goStruct struct {
	doc               string
	fields            []*goField // those of go_names.txt first; one with no key is embedded
	found             map[string]bool
	leftOut           []string
	schemas           []*schema
	alias, comparable bool
}

var goFieldWord = regexp.MustCompile(`^(\w+)(?:=(\w+))?(?::([^,]+))?(?:,(\w+))?$`)

// readNames takes in the lines of go_names.txt.
func (c *goClient) readNames(table string) {
	for line := range strings.Lines(table) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		var columns [4]string
		for i, column := range strings.SplitN(rest, "|", len(columns)) {
			columns[i] = strings.TrimSpace(column)
		}
		var err error
		switch kind {
		case "", "#":
		case "func":
			err = c.readMethod(columns[0], columns[1], columns[2], columns[3])
		case "type":
			err = c.readType(columns[0], columns[1], columns[2])
		case "event":
			name, goType, _ := strings.Cut(columns[1], " ")
			c.eventFields[columns[0]] = goField{name: name, goType: goType}
		case "push":
			c.pushTypes[columns[0]] = columns[1]
		case "comparable":
			for _, name := range strings.Fields(rest) {
				c.structNamed(name).comparable = true
			}
		default:
			err = fmt.Errorf("no line starts with %q", kind)
		}
		if err != nil {
			c.fail("go_names.txt: %s: %w", columns[0], err)
		}
	}
}

func (c *goClient) readMethod(op, signature, values, doc string) error {
	name, rest, _ := strings.Cut(signature, "(")
	m := goMethod{op: op, name: name, doc: doc, values: map[string]string{}}
	if receiver, name, found := strings.Cut(name, "."); found {
		m.receiver, m.name = receiver, name
	}
	parsed, _ := parser.ParseExpr("func(" + rest)
	function, ok := parsed.(*ast.FuncType)
	if !ok {
		return fmt.Errorf("%q is not a signature", signature)
	}
	for _, group := range function.Params.List {
		for _, parameter := range group.Names {
			m.parameters = append(m.parameters, goField{name: parameter.Name, goType: types.ExprString(group.Type)})
		}
	}
	if function.Results != nil {
		m.result = types.ExprString(function.Results.List[0].Type)
	}
	for _, word := range strings.Fields(values) {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "return":
			m.returns = value
		case "contentType":
			m.contentType = value
		default:
			m.values[key] = value
		}
	}
	c.methods = append(c.methods, m)
	return nil
}

func (c *goClient) readType(name, words, doc string) error {
	t := c.structNamed(name)
	t.doc = doc
	for _, word := range strings.Fields(words) {
		switch match := goFieldWord.FindStringSubmatch(word); {
		case match != nil:
			t.fields = append(t.fields, &goField{key: match[1], name: match[2], goType: match[3], option: match[4]})
		case word == "=":
			t.alias = true
		case word[0] == '=':
			c.renamed[word[1:]] = name
		case word[0] == '-':
			t.leftOut = append(t.leftOut, word[1:])
		case word[0] == '+':
			t.fields = append(t.fields, &goField{goType: word[1:]})
		default:
			return fmt.Errorf("%q is not a field", word)
		}
	}
	return nil
}
