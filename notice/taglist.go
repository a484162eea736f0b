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

// rounded is what a spreadsheet makes of a long numeric ID.
var rounded = regexp.MustCompile(`^\d[.,]\d+E\+\d\d$`)

// table says where a list's user IDs are.
type table struct {
	separators string
	header     []string // nil if there is none
	width      int      // of the header, with any unnamed columns at its end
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
	case len(r.cells) > max(t.width, 1):
		return "", problem.Invalid.Errorf("line %d has %d cells, but the header has %d; a cell with a comma or semicolon goes in double quotes", r.line, len(r.cells), t.width)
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
