package control

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
)

func FuzzHookAnswer(f *testing.F) {
	f.Add(`{"refuse":"不行\ud83d\ude00"}`)
	f.Add("\ufeff" + `{"data":{"text":"","custom":{"n":[1e400]}}}`)
	f.Fuzz(func(t *testing.T, body string) {
		answer, _ := readAnswer(strings.NewReader(body))
		if !utf8.ValidString(answer.Refuse) || answer.Text != nil && !utf8.ValidString(*answer.Text) {
			t.Errorf("%+v is not text", answer)
		}
		if len(answer.Custom) > 0 && !jsontext.Value(answer.Custom).IsValid() {
			t.Errorf("%q is not JSON", answer.Custom)
		}
	})
}

func FuzzAdminKey(f *testing.F) {
	f.Add("imkey_help_desk.2_ABC234")
	f.Add("imkey__A\n")
	f.Fuzz(func(t *testing.T, token string) {
		parts := keyPattern.FindStringSubmatch(token)
		if parts != nil && (token[:strings.LastIndex(token, "_")] != "imkey_"+parts[1] || api.CheckID("name", parts[1]) != nil) {
			t.Errorf("%q was taken for the key %q", token, parts[1])
		}
	})
}
