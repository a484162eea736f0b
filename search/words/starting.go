package words

import "strings"

// Starting returns a test of whether q is how a word of a name starts, or several of its words in a row.
// An empty q starts every name, and one with only punctuation starts none.
func Starting(q string) func(name string) bool {
	typed := phrase(split(Fold(q)))
	if len(typed) == 0 {
		return func(string) bool { return strings.TrimSpace(q) == "" }
	}
	typed[len(typed)-1].starred = true
	return func(name string) bool { return typed.isIn(split(Fold(name))) }
}
