package notice

import (
	"errors"
	"io"
	"regexp"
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

// Any text can be a user ID, so whatever a spreadsheet or a database shell adds to a list would become a
// user. What is surely no ID is skipped. What may be one is refused, and ="…" says that it is.

const ifAnID = `If it is a user ID, write it as ="ID"`

var (
	// rule is the line under a header, and drawnRule one in a table whose columns are drawn too.
	rule      = regexp.MustCompile(`^(-{3,}|={3,}|─{3,})$`)
	drawnRule = regexp.MustCompile(`^[-=─+|:┌┬┐├┼┤ ]*(---|===|───)[-=─+|:┌┬┐├┼┤ ]*$`)
	rowCount  = regexp.MustCompile(`^\(\d+ rows?( affected)?\)$`)

	// loneHeader can head only a column of users. likelyHeader could be a user too.
	loneHeader   = regexp.MustCompile(`(?i)^(user[ _-]?(name|id)s?|users|u?ids|e-?mails?([ _-]?address(es)?)?|用户(名| ?id)?)$`)
	likelyHeader = regexp.MustCompile(`(?i)^(names?|logins?|accounts?|members?|customers?|recipients?|handles?|uuid|[a-z]+[ _.-](ids?|name|email)|(?-i:[A-Za-z]*[a-z](Id|ID|Name)))$`)
	total        = regexp.MustCompile(`(?i)^((grand |sub-? ?)?totals?|sum|summe|gesamt|count|合计|总计|合計)( ?[:=] ?[\d.,]*| [\d.,]+)?$`)
	// remark is a comment, a caption or a sentence.
	remark = regexp.MustCompile(`^(#|--|//) |:$|: |\S+\s+\S+\s+\S+`)
)

// mangledIDs are the forms in which an export has changed or lost an ID.
var mangledIDs = []struct {
	form  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d\d$`), "a spreadsheet has rounded the user ID to %s; format the column as text and export it again"},
	{regexp.MustCompile(`^(\d+[.,]0+|\d{1,3}([,\x{a0}\x{202f}]\d{3})+([.]0+)?)$`), "a spreadsheet has written the user ID as the number %s; format the column as text and export it again"},
	{regexp.MustCompile(`^'\d+$`), "%s has the apostrophe by which a spreadsheet marks text; remove it"},
	{regexp.MustCompile(`^(#N/A|#(REF|VALUE|NUM|DIV/0)!|#NAME\?|#{3,}|NULL|NaN|\\N)$`), "%s stands for a value that is missing; remove the row"},
}

func checkNotMangled(line int, user string) error {
	if !strings.ContainsAny(user, ".,+'#N\u00a0\u202f") { // most IDs, at no cost
		return nil
	}
	for _, s := range mangledIDs {
		if s.form.MatchString(user) {
			return problem.Invalid.Errorf("line %d: "+s.cause+". "+ifAnID, line, api.Quote(user))
		}
	}
	return nil
}

// isDecoration reports whether a row is what psql and its like print around a column.
func (r row) isDecoration() bool {
	return len(r.cells) == 1 && (rule.MatchString(r.cells[0]) || rowCount.MatchString(r.cells[0]))
}

// checkNotDrawn refuses a table that was laid out for the eye, since an ID may hold bars and spaces.
func checkNotDrawn(top []line) error {
	for i, l := range top {
		text := trimCell(l.text)
		columns := strings.Split(text, "|")
		headsColumns := i == 0 && len(columns) > 1 && slices.ContainsFunc(columns, func(cell string) bool {
			return namesColumn(trimCell(cell), "") || loneHeader.MatchString(trimCell(cell))
		})
		if headsColumns && isSingleCell(text) || drawnRule.MatchString(text) && !rule.MatchString(text) {
			return problem.Invalid.Errorf("line %d: the table is drawn with bars or dashes; export it as CSV, as psql --csv does", l.number)
		}
	}
	return nil
}

// checkFirst refuses the first row of a list with no header, if it looks like one or like a title.
func checkFirst(r row) error {
	if len(r.cells) == 1 && (likelyHeader.MatchString(r.cells[0]) || remark.MatchString(r.cells[0])) {
		return problem.Invalid.Errorf("line %d: %s looks like a header or a title; remove it, or name it with column. "+ifAnID, r.line, api.Quote(r.cells[0]))
	}
	return nil
}

// checkNotSummary refuses a total or a closing note. Above the last row, it takes a total's figure to tell.
func (t table) checkNotSummary(r row, last bool) error {
	if !last && len(r.cells) < 2 {
		return nil
	}
	at := slices.IndexFunc(r.cells, func(cell string) bool { return cell != "" })
	label := r.cells[at]
	figures := !slices.ContainsFunc(r.cells[at+1:], func(cell string) bool { return strings.Trim(cell, "0123456789.,%$€£ -") != "" })
	if figures && (last || at == t.column) && total.MatchString(label) || last && len(r.cells) == 1 && remark.MatchString(label) {
		return problem.Invalid.Errorf("line %d: %s looks like a total or a note; remove the row. "+ifAnID, r.line, api.Quote(label))
	}
	return nil
}
