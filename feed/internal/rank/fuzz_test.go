package rank

import (
	"math"
	"testing"
)

func FuzzFormula(f *testing.F) {
	f.Add("(1 + likes) * (1 + affinity) / (age_hours + 2)^1.5", `{}`, 1.5)
	f.Add("has_media and custom.a?.b > 2 ? max(1, 2, reposts) : -log(comments) % 0", `{"a": {"b": 3}}`, 0.0)
	f.Fuzz(func(t *testing.T, text, custom string, age float64) {
		formula, err := Compile(text)
		if err != nil {
			return
		}
		if score := formula.Score(&Inputs{AgeHours: age, Likes: 3, Custom: []byte(custom)}); math.IsNaN(score) || math.IsInf(score, 0) {
			t.Fatalf("%q scores %v, which JSON cannot hold", text, score)
		}
	})
}
