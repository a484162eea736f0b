package files

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/timeline/problem"
)

func FuzzUploadQuery(f *testing.F) {
	f.Add("name=%E7%8C%AB.png&attached=true")
	f.Add("name=a%0D%0Ab&%ff=%zz;")
	f.Fuzz(func(t *testing.T, text string) {
		query, err := parseUploadQuery(text)
		answer := any(query)
		if err != nil {
			answer = problem.From(err)
		} else if strings.ContainsAny(query.Name, "\r\n\x00") {
			t.Errorf("%q would break a header", query.Name)
		}
		if _, err := json.Marshal(answer); err != nil {
			t.Errorf("%+v cannot be encoded: %v", answer, err)
		}
	})
}
