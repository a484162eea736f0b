package words

import "strings"

// Tails returns a name, folded, and then what is left of it from each later word on. A query that starts one of
// them completes the name: "ann l" and "lee" both find "Ann Lee".
func Tails(name string) []string {
	rest := strings.TrimSpace(Fold(name))
	tails, passed := []string{rest}, 0
	for _, w := range split(rest) {
		start := passed + strings.Index(rest[passed:], w.text)
		if start > 0 {
			tails = append(tails, rest[start:])
		}
		passed = start + len(w.text)
	}
	return tails
}
