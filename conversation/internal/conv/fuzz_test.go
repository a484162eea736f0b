package conv

import (
	"bytes"
	"slices"
	"testing"

	"github.com/imserver/imserver/timeline"
)

func FuzzUserList(f *testing.F) {
	f.Add([]byte("ann\x00bob\x00cat"), "bob")
	f.Add([]byte("anna\x00joann"), "ann")
	f.Fuzz(func(t *testing.T, record []byte, user string) {
		users := SplitByNUL(record)
		if !bytes.Equal(JoinByNUL(users), record) {
			t.Errorf("%q was split into %q", record, users)
		}
		if isID := user != "" && !bytes.Contains([]byte(user), []byte{0}); isID && HasByNUL(record, user) != slices.Contains(users, user) {
			t.Errorf("a search of %q for %q disagrees with its list", record, user)
		}
	})
}

func FuzzStoredMessage(f *testing.F) {
	f.Add("ann", []byte(`{"id":"1","seq":2,"version":9,"created_at":"2030-01-02T03:04:05Z"}`))
	f.Add("", []byte(`,"created_at":",\"version":`))
	f.Fuzz(func(t *testing.T, from string, body []byte) {
		const id = timeline.ID(1 << 60)
		m := Stored{Header: Header{From: from, Traits: IsPoll}, JSON: body}
		if back := decodeStored(m.encode()); back.Header != m.Header || !bytes.Equal(back.JSON, body) {
			t.Errorf("%+v came back as %+v", m, back)
		}
		if version := m.Version(); version > 0 && m.WithNextVersion().Version() != version+1 {
			t.Errorf("the version after that of %q is %d", body, m.WithNextVersion().Version())
		}
		SentAt(id, m)
		decodeStored(body)
	})
}
