package moderation

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/webhook"
)

const reportsPath = "/v1/admin/reports"

func TestAReportKeepsWhatItsReporterSawUntilItIsClosed(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		support := newReceiver(t, s, secretA)
		s.Restart(func(c *Config) { c.Webhooks = []webhook.Endpoint{support.endpoint("support", "report.created")} })
		admin, ann, bob, eve := s.Admin(), s.User("ann"), s.User("bob"), s.User("eve")
		bob.Do("PATCH", "/v1/me", M{"name": "RUDE name"})
		message := bob.Post("/v1/messages", M{"to": "ann", "text": "RUDE message"})
		post := bob.Post("/v1/posts", M{"feed": "home", "text": "RUDE post"}).At("id").Str()
		moment := bob.Post("/v1/posts", M{"feed": "moments", "text": "for friends"}).At("id").Str()
		comment := eve.Post("/v1/posts/"+post+"/comments", M{"text": "RUDE comment"}).At("id").Str()

		for code, requests := range map[string][]M{
			"invalid":   {{}, {"conv": "conv:ann:bob"}, {"comment": comment}, {"post": post, "user": "bob"}, {"user": "bob", "seq": 1}, {"user": "bob", "reason": " "}},
			"not_found": {{"conv": "conv:ann:bob", "seq": 2}, {"post": moment}, {"post": post, "comment": "1"}, {"user": "nobody"}, {"post": moment, "client_id": "k"}},
			"too_large": {{"user": "bob", "reason": strings.Repeat("x", 2049)}},
		} {
			for _, request := range requests {
				if request["reason"] == nil {
					request["reason"] = "bad"
				}
				ann.Fails(code, "POST", "/v1/reports", request)
			}
		}
		ofMessage := M{"conv": "conv:ann:bob", "seq": 1, "reason": "abuse"}
		eve.Fails(eve.Try("GET", "/v1/conversations/conv:ann:bob/messages", nil).Code(), "POST", "/v1/reports", ofMessage)
		Expect(t, admin.Get(reportsPath), M{"items": []M{}})

		first := ann.Post("/v1/reports", ofMessage)
		Expect(t, first, M{"reporter": "ann", "state": "open", "content": nil})
		ofPost := M{"post": post, "reason": "spam", "client_id": "k"}
		second := ann.Post("/v1/reports", ofPost)
		ann.Post("/v1/reports", M{"post": post, "comment": comment, "reason": "rude"})
		eve.Post("/v1/reports", M{"user": "bob", "reason": "his name"})
		Expect(t, support.await(1, "RUDE message")[0].Value, M{"type": "report.created", "data": M{"id": first.At("id"), "content": message}})

		bob.Do("DELETE", "/v1/conversations/conv:ann:bob/messages/1", nil)
		bob.Do("DELETE", "/v1/posts/"+post, nil)
		bob.Do("PATCH", "/v1/me", M{"name": "Bob"})
		Expect(t, ann.Post("/v1/reports", ofPost), M{"id": second.At("id"), "duplicate": true, "content": nil})
		ann.Fails("conflict", "POST", "/v1/reports", M{"user": "bob", "reason": "spam", "client_id": "k"})
		Expect(t, admin.Get(reportsPath+"?state=open"), M{"users": M{"bob": M{"name": "Bob"}, "ann": M{}}, "items": []M{
			{"reporter": "eve", "user": "bob", "author": "bob", "content": M{"name": "RUDE name"}},
			{"post": post, "comment": comment, "author": "eve", "content": M{"text": "RUDE comment"}},
			{"post": post, "comment": nil, "author": "bob", "content": M{"text": "RUDE post"}},
			{"conv": "conv:ann:bob", "seq": 1, "reason": "abuse", "author": "bob", "content": message, "created_at": first.At("created_at")},
		}})

		path := reportsPath + "/" + second.At("id").Str()
		admin.Fails("invalid", "PATCH", path, M{"state": "open"})
		admin.Fails("invalid", "GET", reportsPath+"?state=new", nil)
		admin.Fails("not_found", "PATCH", reportsPath+"/1", M{"state": "closed"})
		for range 2 {
			Expect(t, admin.Do("PATCH", path, M{"state": "closed"}), M{"state": "closed", "reason": "spam", "content": nil})
		}
		for query, want := range map[string]string{"state=open": "[his name rude abuse]", "state=closed": "[spam]", "": "[his name rude spam abuse]"} {
			var reasons []string
			for _, item := range admin.All(reportsPath + "?limit=1&" + query) {
				reasons = append(reasons, item.At("reason").Str())
				if strings.Contains(item.String(), "RUDE post") {
					t.Errorf("a closed report keeps its content: %s", item)
				}
			}
			if fmt.Sprint(reasons) != want {
				t.Errorf("%q lists %v, want %s", query, reasons, want)
			}
		}
	})
}

func TestAUserFilesFiftyReportsADay(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, bob, backend := s.User("ann"), s.User("bob"), s.Admin()
	numbered := func(i int) M { return M{"user": "bob", "reason": "again", "client_id": fmt.Sprint(i)} }
	for i := range 50 {
		ann.Post("/v1/reports", numbered(i))
	}
	ann.Fails("forbidden", "POST", "/v1/reports", numbered(50))
	Expect(t, ann.Post("/v1/reports", numbered(49)), M{"duplicate": true})
	bob.Post("/v1/reports", numbered(50))
	backend.Header.Set("X-Act-As", "ann")
	backend.Post("/v1/reports", numbered(50))
}
