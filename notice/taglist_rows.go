package notice

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/imserver/imserver/timeline/problem"
)

// encoding/csv cannot read these lists: it bounds no row, and takes neither a lone CR as a line's end,
// nor a space after a closing quote, nor a separator that is not yet known.

const maxRowBytes = 128 << 10

var (
	errOpenQuote  = errors.New("a double quote is never closed")
	errAfterQuote = errors.New("text follows a closing double quote")
)

// fence is a line that only marks the start or the end of a list that was pasted from Markdown.
var fence = regexp.MustCompile("^`{3,} *[\\w+-]*[,;\\s]*$")

type line struct {
	number int
	text   string
}

// row is the cells of one or more lines, less the empty cells at its end.
type row struct {
	line  int
	cells []string
}

// lines reads the lines of a text that are not blank, and can look ahead.
type lines struct {
	scanner *bufio.Scanner
	number  int
	ahead   []line
}

func newLines(text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), maxRowBytes)
	scanner.Split(splitAnyLineEnd)
	return &lines{scanner: scanner}
}

func splitAnyLineEnd(data []byte, atEOF bool) (advance int, token []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0:
		return bufio.ScanLines(data, atEOF)
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	case data[end] == '\r' && end == len(data)-1 && !atEOF:
		return 0, nil, nil
	}
	return end + 1, data[:end], nil
}

// peek returns the next n lines, or as many as are left.
func (l *lines) peek(n int) ([]line, error) {
	for len(l.ahead) < n && l.scanner.Scan() {
		l.number++
		if text := l.scanner.Text(); trimCell(text) != "" && !fence.MatchString(text) {
			l.ahead = append(l.ahead, line{l.number, text})
		}
	}
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return nil, problem.Invalid.Errorf("line %d is longer than %d KiB; a list has one user on each line", l.number+1, maxRowBytes>>10)
	}
	return l.ahead[:min(n, len(l.ahead))], l.scanner.Err()
}

func (l *lines) skip(n int) { l.ahead = l.ahead[n:] }

func (l *lines) next() (line, error) {
	next, err := l.peek(1)
	if err != nil {
		return line{}, err
	}
	if len(next) == 0 {
		return line{}, io.EOF
	}
	l.skip(1)
	return next[0], nil
}

// filledRow returns the next row that is neither blank nor decoration, or io.EOF.
func (l *lines) filledRow(separators string) (row, error) {
	for {
		r, err := l.row(separators)
		if err != nil || len(r.cells) > 0 && !r.isDecoration() {
			return r, err
		}
	}
}

// row returns the next row, or io.EOF.
func (l *lines) row(separators string) (row, error) {
	first, err := l.next()
	if err != nil {
		return row{}, err
	}
	text := []byte(first.text)
	cells, err := splitCells(first.text, separators)
	for errors.Is(err, errOpenQuote) && len(text) < maxRowBytes {
		more, readErr := l.next()
		if errors.Is(readErr, io.EOF) {
			break
		} else if readErr != nil {
			return row{}, readErr
		}
		text = append(append(text, '\n'), more.text...)
		if strings.Count(more.text, `"`)%2 == 1 {
			cells, err = splitCells(string(text), separators)
		}
	}
	if err != nil {
		return row{}, problem.Invalid.Errorf("line %d: %v", first.number, err)
	}
	return row{first.number, cells}, nil
}

// splitCells splits text at any of the separators, except within double quotes.
func splitCells(text, separators string) (cells []string, err error) {
	for more := true; more; {
		var cell string
		quoted, isQuoted := strings.CutPrefix(strings.TrimLeft(text, " \u00a0\ufeff"), `"`)
		if isQuoted {
			if cell, text, err = unquote(quoted); err != nil {
				return nil, err
			}
		}
		bare, end := text, strings.IndexAny(text, separators)
		more = end >= 0
		if more {
			bare, text = text[:end], text[end+1:]
		}
		if !isQuoted {
			cell = bare
		} else if trimCell(bare) != "" {
			return nil, errAfterQuote
		}
		cells = append(cells, trimCell(cell))
	}
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells, nil
}

// unquote takes a cell from the text after its opening quote.
func unquote(text string) (cell, rest string, err error) {
	for end := 0; end < len(text); end++ {
		if strings.HasPrefix(text[end:], `""`) {
			end++
		} else if text[end] == '"' {
			return strings.ReplaceAll(text[:end], `""`, `"`), text[end+1:], nil
		}
	}
	return "", "", errOpenQuote
}

// trimCell also drops the invisible characters that pasting and joining files leave behind.
func trimCell(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' })
}
