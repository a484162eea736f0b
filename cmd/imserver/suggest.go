package main

import "strings"

// likeliest returns the name that was probably meant, or "": the nearest of those that are a typo away,
// that the word begins, or that begin the word.
func likeliest(word string, names []string) (best string) {
	for _, name := range names {
		plausible := isTypo(word, name) || len(word) > 2 && strings.HasPrefix(name, word) || strings.HasPrefix(word, name)
		if plausible && (best == "" || edits(word, name) < edits(word, best)) {
			best = name
		}
	}
	return best
}

func isTypo(word, name string) bool { return edits(word, name) <= min(1+len(name)/8, 2) }

// edits counts the letters that must be added, dropped, changed or swapped to turn a into b.
func edits(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			switch {
			case i == 0 || j == 0:
				cost[i][j] = i + j
			case a[i-1] == b[j-1]:
				cost[i][j] = cost[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				cost[i][j] = 1 + min(cost[i-2][j-2], cost[i-1][j], cost[i][j-1])
			default:
				cost[i][j] = 1 + min(cost[i-1][j-1], cost[i-1][j], cost[i][j-1])
			}
		}
	}
	return cost[len(a)][len(b)]
}
