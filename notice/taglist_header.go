package notice

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	separators = "\t;,"
	// headerWithin is how many lines, blank ones aside, are searched for the header.
	headerWithin = 100
	// drawnWithin is how many are searched for a rule, or for a header that only a lone column may have.
	drawnWithin = 5
)

var jsonStart = regexp.MustCompile(`^\s*[{[]\s*("|$)`)

// findTable reads up to and including the header, if there is one.
func findTable(lines *lines, column string) (table, error) {
	top, err := lines.peek(headerWithin)
	if err != nil {
		return table{}, err
	}
	if err := checkNotDrawn(top[:min(len(top), drawnWithin)]); err != nil {
		return table{}, err
	}
	var widest []string
	for i, l := range top {
		text, span := joinWrapped(top[i:])
		t, matches := asHeader(text, column)
		switch {
		case matches == 1 && column == "" && t.looksLikeData(top[:i], top[i+span:]):
			above, _ := splitCells(top[0].text, t.separators)
			return t, problem.Invalid.Errorf("line %d: %s could be a header, or a value under the columns %s; name the one that holds the user IDs with column",
				l.number, api.Quote(t.header[t.column]), listCells(above))
		case matches == 1:
			lines.skip(i + span)
			return t, nil
		case matches > 1:
			return t, problem.Invalid.Errorf("line %d: more than one of the columns %s could hold the user IDs; name one with column", l.number, listCells(t.header))
		}
		if cells, _ := splitCells(l.text, separators); len(cells) > len(widest) {
			widest = cells
		}
	}
	switch {
	case len(top) > 0 && strings.ContainsRune(top[0].text, 0):
		return table{}, notText(top[0].number)
	case len(top) > 0 && jsonStart.MatchString(top[0].text):
		return table{}, problem.Invalid.Errorf("line %d is JSON, but the Content-Type is that of a list; send Content-Type: application/json", top[0].number)
	case column != "":
		return table{}, problem.Invalid.Errorf("no column is named %s; the columns seen are %s", api.Quote(column), listCells(widest))
	case len(top) > 0 && len(widest) > 1 && !isSingleCell(top[0].text):
		return table{}, problem.Invalid.Errorf("none of the columns %s is named user, user_id, uid or id; name the one that holds the user IDs with column", listCells(widest))
	}
	t, span := loneColumn(top[:min(len(top), drawnWithin)])
	lines.skip(span)
	return t, nil
}

// loneColumn returns the table of a list with none of the usual headers, and how many lines precede its rows.
func loneColumn(top []line) (_ table, span int) {
	for i, l := range top {
		cells, _ := splitCells(l.text, separators)
		underlined := i == 0 && len(top) > 1 && rule.MatchString(trimCell(top[1].text))
		if len(cells) == 1 && (underlined || loneHeader.MatchString(cells[0])) {
			return table{separators: separators, header: cells, width: 1}, i + 1
		}
		// Only a title may be passed over, and not what could be a user.
		if len(cells) == 1 && !strings.Contains(cells[0], " ") && !strings.HasPrefix(cells[0], "sep=") {
			break
		}
	}
	if len(top) > 0 && strings.HasPrefix(top[0].text, "sep=") { // a spreadsheet's note to itself
		span = 1
	}
	return table{separators: separators}, span
}

// joinWrapped returns the first line with those that a quoted cell runs on into, and how many that makes.
func joinWrapped(lines []line) (text string, span int) {
	for _, l := range lines {
		text, span = text+l.text, span+1
		if _, err := splitCells(text, separators); !errors.Is(err, errOpenQuote) {
			break
		}
		text += "\n"
	}
	return text, span
}

// looksLikeData reports whether the header may be a row of a table that began above it, as "user" is a
// role and "ID" a country. A title can be as wide as the table, so one such line alone is not enough.
func (t table) looksLikeData(above, below []line) bool {
	word := t.header[t.column]
	cellsOf := func(l line) []string {
		cells, _ := splitCells(l.text, t.separators)
		return cells
	}
	otherWidth := func(l line) bool { return len(cellsOf(l)) != len(t.header) }
	repeatsWord := func(l line) bool {
		cells := cellsOf(l)
		return t.column < len(cells) && cells[t.column] == word && !slices.Equal(cells, t.header)
	}
	if len(t.header) < 2 || !strings.EqualFold(word, "user") && !strings.EqualFold(word, "id") || slices.ContainsFunc(above, otherWidth) {
		return false
	}
	return len(above) > 1 || len(above) == 1 && slices.ContainsFunc(below, repeatsWord)
}

func isSingleCell(line string) bool {
	cells, _ := splitCells(line, separators)
	return len(cells) <= 1
}

// asHeader tries each separator on a line, and returns how many of its cells name the wanted column.
func asHeader(line, column string) (best table, matches int) {
	for _, separator := range strings.Split(separators, "") {
		cells, err := splitCells(line, separator)
		unnamed := len(line) - len(strings.TrimRight(line, separator))
		t, found := table{separators: separator, header: cells, width: len(cells) + unnamed}, 0
		for i, cell := range cells {
			if namesColumn(cell, column) {
				t.column, found = i, found+1
			}
		}
		if err == nil && found > 0 && len(cells) > len(best.header) {
			best, matches = t, found
		}
	}
	if len(best.header) == 1 && strings.Trim(line, separators) == line {
		best.separators = separators // one cell does not show which it is
	}
	return best, matches
}

func namesColumn(cell, column string) bool {
	if column != "" {
		return strings.EqualFold(cell, trimCell(column))
	}
	switch strings.ToLower(cell) {
	case "user", "user_id", "uid", "id", "userid", "user id", "user-id":
		return true
	}
	return false
}
