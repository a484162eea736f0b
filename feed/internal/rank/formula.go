// Package rank scores posts by a formula, and keeps how near each reader is to the authors they respond to.
package rank

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
)

// A formula has no loops, so its size bounds its cost.
const (
	maxBytes = 2000
	maxNodes = 200
)

// A Formula is an expression in the syntax of expr in which every value is a number: what is false is 0, and
// what is true is 1. That is why it is not run by expr's own machine, which keeps types apart.
type Formula struct {
	score term
	uses  map[string]bool
}

type term = func(*Inputs) float64

// Compile returns a formula, or an error that says what is wrong with it and where.
func Compile(text string) (*Formula, error) {
	if strings.TrimSpace(text) == "" || len(text) > maxBytes {
		return nil, fmt.Errorf("a formula is 1 to %d bytes", maxBytes)
	}
	config := conf.CreateNew()
	config.MaxNodes = maxNodes
	tree, err := parser.ParseWithConfig(text, config)
	if err != nil {
		return nil, err
	}
	c := &compiler{uses: map[string]bool{}}
	score := c.term(tree.Node)
	if c.fault != nil {
		return nil, c.fault.Bind(tree.Source)
	}
	return &Formula{score, c.uses}, nil
}

// Uses reports whether the formula names any of some inputs. The others need not be filled in.
func (f *Formula) Uses(inputs ...string) bool {
	return slices.ContainsFunc(inputs, func(input string) bool { return f.uses[input] })
}

// Score is 0 where the formula gives no number, as when it divides by zero.
func (f *Formula) Score(in *Inputs) float64 {
	score := f.score(in)
	if math.IsNaN(score) || math.IsInf(score, 0) || score == 0 { // which -0 is too
		return 0
	}
	return score
}

type compiler struct {
	uses  map[string]bool
	fault *file.Error // the first
}

func (c *compiler) refuse(node ast.Node, format string, args ...any) term {
	if c.fault == nil {
		c.fault = &file.Error{Location: node.Location(), Message: fmt.Sprintf(format, args...)}
	}
	return nil
}

func constant(value float64) term { return func(*Inputs) float64 { return value } }

func (c *compiler) term(node ast.Node) term {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return constant(float64(n.Value))
	case *ast.FloatNode:
		return constant(n.Value)
	case *ast.BoolNode:
		return constant(number(n.Value))
	case *ast.IdentifierNode:
		if inputs[n.Value] == nil {
			return c.refuse(n, "%s is not an input that is a number", n.Value)
		}
		c.uses[n.Value] = true
		return inputs[n.Value]
	case *ast.ChainNode:
		return c.term(n.Node)
	case *ast.MemberNode:
		path := c.path(n)
		return func(in *Inputs) float64 { return in.numberAt(path) }
	case *ast.UnaryNode:
		return c.apply(n, n.Operator, n.Node)
	case *ast.BinaryNode:
		return c.apply(n, n.Operator, n.Left, n.Right)
	case *ast.BuiltinNode:
		return c.apply(n, n.Name, n.Arguments...)
	case *ast.CallNode:
		return c.apply(n, n.Callee.String(), n.Arguments...)
	case *ast.ConditionalNode:
		condition, then, otherwise := c.term(n.Cond), c.term(n.Exp1), c.term(n.Exp2)
		return func(in *Inputs) float64 {
			if condition(in) != 0 {
				return then(in)
			}
			return otherwise(in)
		}
	}
	return c.refuse(node, "a formula is made of numbers, and this is not one")
}

// path returns the field names in a term such as custom.price.net.
func (c *compiler) path(node ast.Node) []string {
	if root, isName := node.(*ast.IdentifierNode); isName && root.Value == "custom" {
		c.uses["custom"] = true
		return nil
	}
	if member, isMember := node.(*ast.MemberNode); isMember {
		if field, isField := member.Property.(*ast.StringNode); isField {
			return append(c.path(member.Node), field.Value)
		}
	}
	c.refuse(node, "only custom has fields, and they go by name")
	return nil
}

func (c *compiler) apply(node ast.Node, name string, operands ...ast.Node) term {
	one, two := ofOne[name], ofTwo[name]
	switch {
	case len(operands) == 1 && one != nil:
		x := c.term(operands[0])
		return func(in *Inputs) float64 { return one(x(in)) }
	case len(operands) == 2 && two != nil:
		x, y := c.term(operands[0]), c.term(operands[1])
		return func(in *Inputs) float64 { return two(x(in), y(in)) }
	case len(operands) > 2 && (name == "min" || name == "max"):
		x, rest := c.term(operands[0]), c.apply(node, name, operands[1:]...)
		return func(in *Inputs) float64 { return two(x(in), rest(in)) }
	}
	return c.refuse(node, "a formula has no %s of %d numbers", name, len(operands))
}

// Inputs are what a formula sees of one post, for one reader.
type Inputs struct {
	AgeHours        float64    `json:"age_hours"`
	Likes           uint64     `json:"likes"`
	Comments        uint64     `json:"comments"`
	Reposts         uint64     `json:"reposts"`
	AuthorFollowers uint64     `json:"author_followers"`
	Affinity        float64    `json:"affinity"`
	HasMedia        bool       `json:"has_media"`
	Custom          api.Custom `json:"custom"`

	fields map[string]any // Custom, once it is needed
}

var inputs = map[string]term{
	"age_hours":        func(in *Inputs) float64 { return in.AgeHours },
	"likes":            func(in *Inputs) float64 { return float64(in.Likes) },
	"comments":         func(in *Inputs) float64 { return float64(in.Comments) },
	"reposts":          func(in *Inputs) float64 { return float64(in.Reposts) },
	"author_followers": func(in *Inputs) float64 { return float64(in.AuthorFollowers) },
	"affinity":         func(in *Inputs) float64 { return in.Affinity },
	"has_media":        func(in *Inputs) float64 { return number(in.HasMedia) },
}

var ofOne = map[string]func(float64) float64{
	"+": func(x float64) float64 { return x }, "-": func(x float64) float64 { return -x }, "!": not, "not": not,
	"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "round": math.Round,
	"sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "log10": math.Log10,
}

var ofTwo = map[string]func(x, y float64) float64{
	"+":  func(x, y float64) float64 { return x + y },
	"-":  func(x, y float64) float64 { return x - y },
	"*":  func(x, y float64) float64 { return x * y },
	"/":  func(x, y float64) float64 { return x / y },
	"==": func(x, y float64) float64 { return number(x == y) },
	"!=": func(x, y float64) float64 { return number(x != y) },
	"<":  func(x, y float64) float64 { return number(x < y) },
	"<=": func(x, y float64) float64 { return number(x <= y) },
	">":  func(x, y float64) float64 { return number(x > y) },
	">=": func(x, y float64) float64 { return number(x >= y) },
	"%":  math.Mod, "^": math.Pow, "**": math.Pow, "pow": math.Pow, "min": math.Min, "max": math.Max,
	"&&": and, "and": and, "||": or, "or": or,
}

func not(x float64) float64    { return number(x == 0) }
func and(x, y float64) float64 { return number(x != 0 && y != 0) }
func or(x, y float64) float64  { return number(x != 0 || y != 0) }

func number(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}

// numberAt follows field names through custom. What is missing or not a number is 0.
func (in *Inputs) numberAt(path []string) float64 {
	if in.fields == nil {
		in.fields = decodeCustom(in.Custom)
	}
	var value any = in.fields
	for _, name := range path {
		object, _ := value.(map[string]any)
		value = object[name]
	}
	n, _ := value.(float64)
	return n
}

func decodeCustom(custom api.Custom) map[string]any {
	fields := map[string]any{}
	_ = json.Unmarshal(custom, &fields) // with none, or past a number that is too large, the fields are missing
	return fields
}
