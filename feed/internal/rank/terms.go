package rank

import (
	"math"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
)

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
