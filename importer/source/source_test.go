package source

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/imserver/imserver/test/testenv"
)

func convertAll(t testing.TB, o Options, path string, input []byte) (string, Losses, error) {
	lines, losses, err := Lines(t.Context(), o, path, bytes.NewReader(input))
	if err != nil {
		return "", nil, err
	}
	defer lines.Close()
	all, err := io.ReadAll(lines)
	return string(all), losses, err
}

func read(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	testenv.Must(t, err)
	return data
}

func zipOf(t testing.TB, files map[string]string) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for name, content := range files {
		file, err := archive.CreateHeader(&zip.FileHeader{Name: name, NonUTF8: true})
		testenv.Must(t, err)
		_, err = io.WriteString(file, content)
		testenv.Must(t, err)
	}
	testenv.Must(t, archive.Close())
	return packed.Bytes()
}

// slackFiles is the fixture, with a folder whose name is not ASCII, as a module's files may not all be.
func slackFiles(t testing.TB) map[string]string {
	files := map[string]string{}
	testenv.Must(t, fs.WalkDir(os.DirFS("testdata/slack"), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			files[strings.Replace(name, "C2/", "café-ガイド/", 1)] = string(read(t, "slack/"+name))
		}
		return err
	}))
	return files
}

func expectConverts(t *testing.T, want string, o Options, path string, input []byte) {
	t.Helper()
	lines, losses, err := convertAll(t, o, path, input)
	testenv.Must(t, err)
	if got := lines + losses.String(); got != string(read(t, want)) {
		t.Errorf("got, in place of %s:\n%s", want, got)
	}
}

func TestSlacksExportAsPeopleSaveIt(t *testing.T) {
	o := Options{From: "slack", Team: "acme"}
	expectConverts(t, "slack.want", o, "testdata/slack", nil)
	for how, save := range map[string]func(name, content string) map[string]string{
		"as downloaded": func(name, content string) map[string]string { return map[string]string{name: content} },
		"packed again on a Mac": func(name, content string) map[string]string {
			cut := strings.LastIndex(name, "/") + 1
			return map[string]string{"Acme export/" + norm.NFD.String(name): content, "__MACOSX/Acme export/" + name[:cut] + "._" + name[cut:]: "\x00\x05"}
		},
		"packed again on Windows": func(name, content string) map[string]string {
			mangled, _ := charmap.CodePage437.NewDecoder().String(name)
			return map[string]string{strings.ReplaceAll(mangled, "/", `\`): "\uFEFF" + content}
		},
	} {
		t.Run(how, func(t *testing.T) {
			saved := map[string]string{}
			for name, content := range slackFiles(t) {
				for name, content := range save(name, content) {
					saved[name] = content
				}
			}
			expectConverts(t, "slack.want", o, "-", zipOf(t, saved))
		})
	}
}

func TestWithoutATeamNothingIsOpenAndAPrefixStartsEveryID(t *testing.T) {
	lines, _, err := convertAll(t, Options{From: "slack", Prefix: "x-"}, "testdata/slack", nil)
	testenv.Must(t, err)
	for _, unwanted := range []string{`"open"`, `"listed"`, `"team`, `"U1"`, `"U2"`, `"C1"`, `"G1"`} {
		if strings.Contains(lines, unwanted) {
			t.Errorf("the lines have %s", unwanted)
		}
	}
	if !strings.Contains(lines, `{"user":"x-U4","name":"gus"}`) {
		t.Errorf("a guest is banned for nothing:\n%s", lines)
	}
}

func TestStreamsFileAsLinesAndAsAnArray(t *testing.T) {
	lines := read(t, "stream.jsonl")
	array := "[\r\n" + strings.ReplaceAll(strings.TrimSpace(string(lines)), "\n", ",\r\n") + "\r\n]"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(array)
	testenv.Must(t, err)
	for _, input := range []string{string(lines), array, "\uFEFF" + array, wide} {
		expectConverts(t, "stream.want", Options{From: "stream"}, "-", []byte(input))
	}
}

func TestALargeExportKeepsToTheServersLimits(t *testing.T) {
	testenv.Slow(t)
	const members, messages = maxGroupMembers + 1, 9000 // more than the sort holds in memory
	var file bytes.Buffer
	for i := range messages {
		fmt.Fprintf(&file, `{"type":"message","item":{"id":"%d","channel_type":"t","channel_id":"c","user":"0","text":"n","pinned_at":"2020-01-01T00:00:00Z"}}`, i)
		fmt.Fprintf(&file, `{"type":"reaction","item":{"message_id":"0","type":"kind%d","user_id":"1"}}`, i%(maxEmoji+1))
	}
	for i := range members {
		fmt.Fprintf(&file, `{"type":"member","item":{"channel_type":"t","channel_id":"c","user_id":"%d"}}`, i)
	}
	file.WriteString(`{"type":"channel","item":{"type":"t","id":"c"}}`)
	lines, losses, err := convertAll(t, Options{From: "stream"}, "-", file.Bytes())
	testenv.Must(t, err)
	seen, joined := 0, 0
	for text := range strings.Lines(lines) {
		var line struct {
			Message, Channel string
			Members          []string
			Reactions        map[string]any
		}
		testenv.Must(t, json.Unmarshal([]byte(text), &line, json.MatchCaseInsensitiveNames(true)))
		if line.Channel != "t:c" || line.Message != "" && line.Message != fmt.Sprint(seen) || len(line.Reactions) > maxEmoji {
			t.Fatalf("line %d is %.200s", seen, text)
		}
		seen, joined = seen+1, joined+len(line.Members)
	}
	if joined != members || losses["pins beyond the limit"] != messages-maxPins {
		t.Errorf("%d members, and lost\n%s", joined, losses)
	}
}

func TestAFileOfAnotherFormatIsNamed(t *testing.T) {
	slack, own := string(zipOf(t, slackFiles(t))), `{"user": "ann"}`+"\n"
	archive := func(names ...string) string {
		files := map[string]string{}
		for _, name := range names {
			files[name] = "[]"
		}
		return string(zipOf(t, files))
	}
	for _, c := range []struct{ from, input, want string }{
		{"", slack, "a zip.\nIf it is Slack's export, use --from slack"},
		{"stream", slack, "use --from slack"},
		{"slack", slack[:len(slack)/2], "cut short"},
		{"slack", archive("notes.txt"), "not Slack's export"},
		{"slack", archive("a/users.json", "b/users.json"), "2 workspaces"},
		{"slack", string(zipOf(t, map[string]string{"users.json": `[{"id":"U1"},{"id":`})), `"users.json": record 2`},
		{"slack", "hello", "not a zip"},
		{"slack", own, "leave out --from"},
		{"stream", own, "leave out --from"},
		{"slack", `[{"type":"message","ts":"1.2"}]`, "one file of a Slack export"},
		{"", archive("_chat.txt"), "WhatsApp"},
		{"slack", archive("messages/index.json"), "Discord"},
		{"", string(read(t, "stream.jsonl")), "use --from stream"},
		{"", "[\n  {\n    \"type\": \"user\",\n    \"item\": {}}]", "use --from stream"},
		{"stream", `[{"type":"user","item":{"id":"a"}},`, "record 2"},
		{"stream", `[{"type":"user","item":{"id":"a"}}`, "record 2"},
		{"stream", `{"type":"user","data":{"id":"a"}}`, `"item"`},
		{"", "\uFEFFfrom,to,text\r\nann,bob,hi\r\n", "CSV"},
		{"", "[15/04/2021, 14:56:01] Ann: hi, Bob\n", "WhatsApp"},
		{"", "4/15/21, 2:56\u202fPM - Ann: hi\n", "WhatsApp"},
		{"", "{\n \"name\": \"Ann\",\n \"messages\": [{\"from_id\": \"user1\"}]}", "Telegram"},
		{"", "{\n  \"guild\": {}}", "Discord"},
		{"", `{"type":"version","version":1}` + "\n" + `{"type":"post","post":{"user":"ann"}}`, "Mattermost"},
		{"", "[\n" + own + "]", "a JSON array"},
		{"", "{\n  \"user\": \"ann\"\n}", "spans lines"},
		{"", "<!DOCTYPE html>", "HTML"},
		{"", "SQLite format 3\x00", "binary"},
		{"teams", own, "--from slack or --from stream"},
	} {
		_, _, err := convertAll(t, Options{From: c.from}, "-", []byte(c.input))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Count(err.Error(), "\n") > 3 {
			t.Errorf("--from %q of %.40q gave %v, want %q", c.from, c.input, err, c.want)
		}
	}
	for _, input := range []string{"", own, "ann,bob\nbob,cat\n" + own, `{"user": "ann", "custom": {"type": "version"}}`, strings.Repeat(own, 5000)} {
		if lines, _, err := convertAll(t, Options{}, "-", []byte(input)); err != nil || lines != input {
			t.Errorf("%.40q became %.40q, %v", input, lines, err)
		}
	}
}

// expectSound holds whatever converts to the promise that no line refers to a message that is not there.
func expectSound(t *testing.T, from string, input []byte) {
	lines, _, err := convertAll(t, Options{From: from}, "-", input)
	if err != nil {
		return
	}
	earlier := []string{""}
	for text := range strings.Lines(lines) {
		var m message
		testenv.Must(t, json.Unmarshal([]byte(text), &m))
		if !slices.Contains(earlier, m.Thread) || !slices.Contains(earlier, m.ReplyTo) {
			t.Fatalf("%s refers to no earlier line of\n%s", text, lines)
		}
		earlier = append(earlier, m.ID)
	}
}

func FuzzSlack(f *testing.F) {
	f.Add(string(read(f, "slack/users.json")), string(read(f, "slack/dms.json")), string(read(f, "slack/general/2021-04-15.json")))
	f.Fuzz(func(t *testing.T, users, list, day string) {
		expectSound(t, "slack", zipOf(t, map[string]string{
			"users.json": users, "dms.json": list, "channels.json": `[{"id":"C1"}]`, "D1/2021-04-15.json": day, "C1/2021-04-15.json": day,
		}))
	})
}

func FuzzStream(f *testing.F) {
	f.Add(read(f, "stream.jsonl"))
	f.Fuzz(func(t *testing.T, input []byte) { expectSound(t, "stream", input) })
}

func FuzzFormat(f *testing.F) {
	f.Add([]byte("from,to\nann,bob\n"))
	f.Add(zipOf(f, slackFiles(f)))
	f.Fuzz(func(t *testing.T, input []byte) {
		if lines, _, err := convertAll(t, Options{}, "-", input); err == nil && lines != string(input) {
			t.Fatalf("%q became %q", input, lines)
		}
		expectSound(t, "slack", input)
	})
}
