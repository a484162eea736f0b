package conv

import (
	"bytes"
	"slices"
	"strings"
)

// Without removes some users from a list, in place.
func Without(users []string, unwanted ...string) []string {
	if len(unwanted) == 1 { // as it mostly is
		return slices.DeleteFunc(users, func(user string) bool { return user == unwanted[0] })
	}
	set := SetOf(unwanted)
	return slices.DeleteFunc(users, func(user string) bool { return set[user] })
}

// Distinct keeps the first of each user.
func Distinct(users []string) []string {
	seen := make(map[string]bool, len(users))
	return slices.DeleteFunc(slices.Clone(users), func(user string) bool {
		repeated := seen[user]
		seen[user] = true
		return repeated
	})
}

func SetOf(users []string) map[string]bool {
	set := make(map[string]bool, len(users))
	for _, user := range users {
		set[user] = true
	}
	return set
}

func SplitByNUL(record []byte) []string {
	if len(record) == 0 {
		return nil
	}
	return strings.Split(string(record), "\x00")
}

func JoinByNUL(texts []string) []byte { return []byte(strings.Join(texts, "\x00")) }

// HasByNUL reports whether SplitByNUL would return a user.
func HasByNUL(record []byte, user string) bool {
	between := []byte("\x00" + user + "\x00")
	first, last := between[1:], between[:len(between)-1]
	return string(record) == user || bytes.HasPrefix(record, first) || bytes.HasSuffix(record, last) || bytes.Contains(record, between)
}
