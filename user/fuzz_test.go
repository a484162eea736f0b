package user

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
)

func FuzzImportLine(f *testing.F) {
	f.Add([]byte(`{"user": "alice", "name": "Alice", "avatar": null}`))
	f.Add([]byte(`{"user": "a\u00e9", "follows": "张三"}` + "\r\n"))
	f.Add([]byte(`{"user": "a", "friend": "b"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if len(bytes.TrimSpace(text)) == 0 {
			t.Skip("a blank line is not parsed")
		}
		line := parseLine(1, text)
		if line.err != nil {
			if _, err := json.Marshal(problem.From(line.err)); err != nil || problem.Unavailable.Is(line.err) {
				t.Errorf("the refusal is not one for a client: %v", line.err)
			}
			return
		}
		c, field := line.change()
		if api.CheckID("", line.User) != nil || field != "" && (api.CheckID("", c.Them) != nil || c.Them == c.Me) {
			t.Errorf("accepted %+v", line)
		}
		var forwarded importedUser // as to another node
		encoded, err := json.Marshal(&line.importedUser)
		if err != nil || json.Unmarshal(encoded, &forwarded) != nil || forwarded != line.importedUser {
			t.Errorf("%+v was forwarded as %s, %v", line.importedUser, encoded, err)
		}
	})
}
