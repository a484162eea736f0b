package importer

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/importer/importfile"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline/problem"
)

func FuzzImportLines(f *testing.F) {
	f.Add([]byte(`{"user": "alice", "name": "Alice", "avatar": null}`))
	f.Add([]byte(`{"user": "a\u00e9", "follows": "张三"}` + "\r\n" + `{"user": "a", "friend": "b"}`))
	f.Add([]byte(`{"group": "order-17", "members": ["ann"]}`))
	f.Add([]byte(`{"message": "1", "from": "ann", "to": "bob", "text": "hi", "created_at": "2004-04-15T14:56:01Z"}`))
	f.Add([]byte(`{"post": "1", "author": "ann", "feed": "home", "text": "hi", "created_at": "2019-01-01T00:00:00+08:00"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		file, err := importfile.Sort(t.Context(), bytes.NewReader(text))
		testenv.Must(t, err)
		defer file.Close()
		var b batch
		testenv.Must(t, file.Each(func(l importfile.Line) error { b.add(l); return nil }))
		refused := 0
		for _, l := range b.lines {
			if l.err == nil {
				continue
			}
			refused++
			if _, err := json.Marshal(problem.From(l.err)); err != nil || problem.Unavailable.Is(l.err) {
				t.Errorf("the refusal is not one for a client: %v", l.err)
			}
		}
		if taken := expectSound(t, b.users) + expectSound(t, b.groups) + expectSound(t, b.messages) + expectSound(t, b.posts); taken+refused != file.Lines {
			t.Errorf("of %d lines, %d were taken and %d refused", file.Lines, taken, refused)
		}
	})
}

func expectSound[T item](t *testing.T, all []parsed[T]) (count int) {
	for _, p := range all {
		for _, user := range p.item.Users() {
			testenv.Must(t, api.CheckID("user", user))
		}
		var forwarded T // as to another node
		encoded, err := json.Marshal(&p.item)
		if err != nil || json.Unmarshal(encoded, &forwarded) != nil {
			t.Errorf("%+v was forwarded as %s, %v", p.item, encoded, err)
		}
	}
	return len(all)
}
