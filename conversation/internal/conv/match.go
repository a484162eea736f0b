package conv

import (
	"slices"
	"strings"

	"github.com/imserver/imserver/search/words"
)

// Completing returns a test of whether q starts a name, or any word of it, once both are folded.
func Completing(q string) func(name string) bool {
	typed := strings.TrimSpace(words.Fold(q))
	return func(name string) bool {
		return typed == "" || slices.ContainsFunc(words.Tails(name), func(tail string) bool { return strings.HasPrefix(tail, typed) })
	}
}
