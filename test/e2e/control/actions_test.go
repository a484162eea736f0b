package control

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
)

func TestTheRecordOfActionsKeepsNobodysText(t *testing.T) {
	t.Parallel()
	s := Start(t)
	admin := s.Admin()
	for _, user := range []string{"u1", "u2"} {
		admin.Do("PUT", "/v1/admin/users/"+user, M{"name": "Zqx " + user, "custom": M{"zqx": 1}})
	}
	admin.All("/v1/admin/users?q=zqx&limit=1")
	conv := admin.Do("PUT", "/v1/admin/groups/order", M{"name": "zqx", "members": []string{"u1"}}).At("conv").Str()
	admin.Post(Path("/v1/admin/conversations/%s/messages", conv), M{"client_id": "zqx", "text": "zqx"})
	for _, op := range s.Operations() { // a route that streams is recorded with its query, whatever that holds
		if method, path, _ := strings.Cut(op.Route, " "); op.Raw != nil && strings.HasPrefix(path, "/v1/admin/") {
			admin.Raw(method, parameter.ReplaceAllString(path, "1")+"?new_field=zqx", nil)
		}
	}
	recorded := fmt.Sprint(admin.All("/v1/admin/actions"))
	if strings.Contains(strings.ToLower(recorded), "zqx") {
		t.Errorf("the record has text: %s", recorded)
	}
	for _, want := range []string{`{"cursor":"…","limit":1,"q":"…"}`, `{"key":"order","members":["u1"],"name":"…"}`} {
		if !strings.Contains(recorded, want) {
			t.Errorf("the record lacks %s: %s", want, recorded)
		}
	}
}
