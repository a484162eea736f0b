package notice

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
)

const (
	separators = "\t;,"
	// headerWithin is how many lines, blank ones aside, are searched for the header.
	headerWithin = 100
)

// rounded is what a spreadsheet makes of a long numeric ID.
var rounded = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

var jsonStart = regexp.MustCompile(`^\s*[{[]\s*("|$)`)

// table says where a list's user IDs are.
type table struct {
	separators string
	header     []string // nil if there is none
	column     int
}

// readTagList calls add for each user ID in a list. column is its header, or empty for any usual one.
func readTagList(body io.Reader, column string, add func(user string) error) error {
	lines := newLines(api.Text(body))
	t, err := findTable(lines, column)
	for err == nil {
		var r row
		var user string
		if r, err = lines.row(t.separators); err != nil {
			break
		}
		if user, err = t.userIn(r); user != "" {
			err = add(user)
		}
	}
	if err == io.EOF { //nolint:errorlint // it is never wrapped
		return nil
	}
	return err
}

// findTable reads up to and including the header, if there is one.
func findTable(lines *lines, column string) (table, error) {
	top, err := lines.peek(headerWithin)
	if err != nil {
		return table{}, err
	}
	var widest []string
	for i, l := range top {
		t, matches := asHeader(l.text, column)
		switch {
		case matches == 1:
			lines.skip(i + 1)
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
	case len(top) > 0 && strings.HasPrefix(top[0].text, "sep="): // a spreadsheet's note to itself
		lines.skip(1)
	}
	return table{separators: separators}, nil
}

func isSingleCell(line string) bool {
	cells, _ := splitCells(line, separators)
	return len(cells) <= 1
}

// asHeader tries each separator on a line, and returns how many of its cells name the wanted column.
func asHeader(line, column string) (best table, matches int) {
	for _, separator := range strings.Split(separators, "") {
		cells, err := splitCells(line, separator)
		t, found := table{separators: separator, header: cells}, 0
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

func listCells(cells []string) string {
	var quoted []string
	for _, cell := range cells[:min(len(cells), 20)] {
		quoted = append(quoted, api.Quote(cell))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// userIn returns a row's user ID, or "" for a row that is blank or repeats the header.
func (t table) userIn(r row) (string, error) {
	switch {
	case len(r.cells) == 0, len(t.header) > 1 && slices.Equal(r.cells, t.header):
		return "", nil
	case len(r.cells) > 1 && t.header == nil:
		return "", problem.Invalid.Errorf("line %d has the columns %s, but no header says which holds the user IDs; an ID with a comma or semicolon goes in double quotes", r.line, listCells(r.cells))
	case len(r.cells) > max(len(t.header), 1):
		return "", problem.Invalid.Errorf("line %d has %d cells, but the header has %d; a cell with a comma or semicolon goes in double quotes", r.line, len(r.cells), len(t.header))
	case t.column >= len(r.cells) || r.cells[t.column] == "":
		return "", problem.Invalid.Errorf("line %d has nothing in the column %s", r.line, api.Quote(t.header[t.column]))
	}
	user := r.cells[t.column]
	if formula, ok := strings.CutPrefix(user, `="`); ok { // how an export keeps leading zeros from a spreadsheet
		user = strings.TrimSuffix(formula, `"`)
	}
	switch {
	case strings.ContainsRune(user, utf8.RuneError) || strings.ContainsRune(user, 0):
		return "", notText(r.line)
	case strings.Contains(user, "E+") && rounded.MatchString(user):
		return "", problem.Invalid.Errorf("line %d: a spreadsheet has rounded the user ID to %s; format the column as text and export it again", r.line, user)
	}
	if err := api.CheckID("the user ID", user); err != nil {
		return "", problem.Invalid.Errorf("line %d: %s", r.line, problem.From(err).Message)
	}
	return user, nil
}

func notText(line int) error {
	return problem.Invalid.Errorf("line %d is not UTF-8, or UTF-16 with a byte order mark; save the list as CSV UTF-8", line)
}
