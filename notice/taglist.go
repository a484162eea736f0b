package notice

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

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
	if err != nil {
		return err
	}
	r, err := lines.filledRow(t.separators)
	if err == nil && t.header == nil {
		err = checkFirst(r)
	}
	for err == nil {
		next, nextErr := lines.filledRow(t.separators)
		if err := t.take(r, errors.Is(nextErr, io.EOF), add); err != nil {
			return err
		}
		r, err = next, nextErr
	}
	if err == io.EOF { //nolint:errorlint // it is never wrapped
		return nil
	}
	return err
}

func (t table) take(r row, last bool, add func(user string) error) error {
	if len(t.header) > 1 && slices.Equal(r.cells, t.header) { // files were joined
		return nil
	}
	if err := t.checkNotSummary(r, last); err != nil {
		return err
	}
	user, err := t.userIn(r)
	if err != nil {
		return err
	}
	return add(user)
}

func listCells(cells []string) string {
	var quoted []string
	for _, cell := range cells[:min(len(cells), 20)] {
		quoted = append(quoted, api.Quote(cell))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func (t table) userIn(r row) (string, error) {
	switch {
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
	} else if err := checkNotMangled(r.line, user); err != nil {
		return "", err
	}
	if strings.ContainsRune(user, utf8.RuneError) || strings.ContainsRune(user, 0) {
		return "", notText(r.line)
	}
	if err := api.CheckID("the user ID", user); err != nil {
		return "", problem.Invalid.Errorf("line %d: %s", r.line, problem.From(err).Message)
	}
	return user, nil
}

func notText(line int) error {
	return problem.Invalid.Errorf("line %d is not UTF-8, or UTF-16 with a byte order mark; save the list as CSV UTF-8", line)
}
