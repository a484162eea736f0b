package source

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"syscall"

	"github.com/imserver/imserver/gateway/api"
)

// format is a kind of file that people try to import.
type format struct {
	sign *regexp.Regexp
	name string
	// from is the value of --from that reads it, or unread.
	from string
}

const unread = "-"

func sign(pattern string) *regexp.Regexp { return regexp.MustCompile(pattern) }

// exportsByName tells an archive by the names of its files.
var exportsByName = []format{
	{sign(`_chat\.txt|WhatsApp`), "a WhatsApp export", unread},
	{sign(`result\.json|ChatExport|messages\d*\.html`), "a Telegram export", unread},
	{sign(`(?i)messages/(index\.json|c?\d+/)|account/user\.json`), "a Discord export", unread},
	{sign(`import\.jsonl`), "a Mattermost export", unread},
}

// formats tells a file by its start. The first that matches counts.
var formats = []format{
	{sign(`^PK(\x03\x04|\x05\x06)`), "a zip", "slack"},
	{sign(`^[\s\[]*\{\s*("type"\s*:\s*"\w+"\s*,\s*)?"item"\s*:\s*\{`), "Stream's import file", "stream"},
	{sign(`^\s*\{[^{]*"type"\s*:\s*"version"`), "a Mattermost export", unread},
	{sign(`^\s*\{\s*"guild"\s*:|^AuthorID,Author,|^ID,Timestamp,Contents`), "a Discord export", unread},
	{sign(`(?s)^\s*\{\s*"(about|name)"\s*:.*"(date_unixtime|from_id|personal_information)"`), "a Telegram export", unread},
	{sign(`(?s)^\s*\[\s*\{.*"(ts|team_id|is_archived)"\s*:`), "one file of a Slack export; give the whole zip or its folder", "slack"},
	{sign(`^\x{200E}?\[?\d{1,4}[./-]\d\d?[./-]\d{1,4},? \d\d?[:.]\d\d[^\n]{0,12}(\]| -) `), "a WhatsApp export", unread},
	{sign(`^\s*\[\s*[{\]]`), "a JSON array; jq -c '.[]' makes lines of one", unread},
	{sign(`(?m)^\s*\{.*"(user|group|channel|message|post)"\s*:\s*["\d]`), "imserver's own lines", ""},
	{sign(`^\s*\{\s*\n`), "JSON that spans lines; jq -c . puts each object on one", unread},
	{sign(`^\s*<`), "HTML or XML", unread},
	{sign(`\x00`), "binary data", unread},
	{sign(`^[^{\n]*[,;\t][^\n]*\n[^{\n]*[,;\t]`), "CSV", unread},
}

func formatOf(text string, among []format) *format {
	for i := range among {
		if among[i].sign.MatchString(text) {
			return &among[i]
		}
	}
	return nil
}

// refusal says what to do with a file that was given with some --from. It is nil for no format.
func refusal(from string, f *format) error {
	switch {
	case f == nil:
		return nil
	case f.from == unread:
		return fmt.Errorf(`this is %s.
imserver reads Slack's export with --from slack, Stream's import file with --from stream, and its own JSON Lines.
Write this one as such lines, which docs/data.md describes:
  {"message": "1", "from": "ann", "to": "bob", "text": "hi", "created_at": "2024-04-15T14:56:01Z"}`, f.name)
	case f.from == "":
		return fmt.Errorf("this is %s: leave out --from", f.name)
	case f.from == from:
		return fmt.Errorf("this is %s", f.name)
	case f == &formats[0]:
		return errors.New("this is a zip.\nIf it is Slack's export, use --from slack. Otherwise unpack it, and give the file inside")
	}
	return fmt.Errorf("this is %s: use --from %s", f.name, f.from)
}

// expect returns a reader of all of input, unless its start shows that it is not what from reads.
func expect(from string, input io.Reader) (io.Reader, error) {
	whole := bufio.NewReaderSize(input, 16<<10)
	start, err := whole.Peek(whole.Size())
	if errors.Is(err, syscall.EISDIR) {
		return nil, errors.New("this is a directory. If it is Slack's export, use --from slack")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	text, _ := io.ReadAll(api.Text(bytes.NewReader(start))) // which may end within a character
	f := formatOf(string(text), formats)
	switch {
	case f == &formats[0] && from == "slack":
		return whole, nil
	case f == &formats[0]:
		f = cmp.Or(formatOf(string(text), exportsByName), f)
	case f == nil && from == "slack":
		return nil, errors.New("this is not a zip: give Slack's export as it was downloaded, or the folder that it unpacks to")
	case f == nil || f.from == from && from != "slack":
		return whole, nil
	}
	return nil, refusal(from, f)
}
