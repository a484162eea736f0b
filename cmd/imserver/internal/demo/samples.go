package demo

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/web"
)

// The accounts of web/demo/accounts.json, which the sign-in screen offers.
const (
	otter = "sample-otter"
	fox   = "sample-fox"
	panda = "sample-panda"
	heron = "sample-heron"
)

// addSamples fills an empty server with sample accounts, chats, posts and a notice.
func addSamples(ctx context.Context, api http.Handler, adminKey string) error {
	s := &script{ctx: ctx, api: api, adminKey: adminKey}
	s.addAccounts()
	s.addDirectChats()
	s.addGroup()
	s.addRelations()
	s.addPosts()
	s.addNotice()
	if s.err != nil {
		return fmt.Errorf("adding the demo's samples: %w", s.err)
	}
	return nil
}

func (s *script) addAccounts() {
	var accounts []struct {
		ID   string `json:"id"`
		Name string `json:"name"`
	}
	var file []byte
	file, s.err = fs.ReadFile(web.Files(), "demo/accounts.json")
	if s.err == nil {
		s.err = json.Unmarshal(file, &accounts)
	}
	for _, account := range accounts {
		s.put(operator, "/v1/admin/users/"+account.ID, object{"name": account.Name, "privacy": object{"discoverable": true}})
	}
}

func (s *script) addDirectChats() {
	s.tell(otter, heron, "Is the jetty path open again?")
	s.tell(heron, otter, "Since this morning. Mind the third plank.")
	s.read(otter, s.tell(heron, otter, "And the fourth."))
	s.read(heron, s.tell(otter, heron, "Noted, thank you!"))

	s.tell(otter, panda, "周六一起去爬山吗？")
	s.tell(panda, otter, "好啊！几点出发？")
	s.tell(panda, otter, "我带竹笋饭团 🍙")

	s.tell(fox, otter, "Hello! This is a sample chat, and the server behind it is real.")
	question := s.tell(otter, fox, "What happens if I lose my connection?")
	answer := s.post(fox, "/v1/messages", object{
		"to":       otter,
		"reply_to": question["seq"],
		"text":     "Try it: open Side by side, switch one of us offline, and keep writing on both sides.",
	})
	s.react(otter, answer, "👍")
	s.read(fox, s.tell(otter, fox, "And everything arrives once, in order? 🤞"))
}

func (s *script) addGroup() {
	group := s.post(otter, "/v1/groups", object{"name": "Weekend hike (sample)", "members": []string{fox, panda, heron}})
	say := func(user string, message object) object {
		message["conv"] = group["conv"]
		return s.post(user, "/v1/messages", message)
	}
	question := say(otter, object{"text": "Saturday looks dry. Ridge trail or the lake loop?"})
	view := say(heron, object{"text": "The ridge, last time I flew over", "attachments": s.pictures(heron, dusk)})
	for _, user := range []string{otter, fox, panda} {
		s.react(user, view, "❤️")
	}
	say(panda, object{"text": "太美了！Ridge, please ⛰️", "reply_to": question["seq"]})
	s.react(fox, say(otter, object{"text": "Ridge it is. Eight o’clock at the bridge."}), "🎉")
	say(fox, object{"text": "I’ll bring the map and far too many berries"})
}

func (s *script) addRelations() {
	for _, pair := range [][2]string{{otter, fox}, {otter, panda}, {fox, panda}, {fox, heron}} {
		s.put(pair[0], "/v1/friends/"+pair[1], nil)
		s.put(pair[1], "/v1/friends/"+pair[0], nil)
	}
	s.put(heron, "/v1/friends/"+otter, nil)
	for _, pair := range [][2]string{{otter, heron}, {fox, heron}, {panda, heron}, {otter, fox}, {heron, fox}, {fox, otter}} {
		s.put(pair[0], "/v1/users/"+pair[1]+"/follow", nil)
	}
}

func (s *script) addPosts() {
	publish := func(user string, post object) string {
		return fmt.Sprint("/v1/posts/", s.post(user, "/v1/posts", post)["id"])
	}
	publish(otter, object{
		"feed":       "moments",
		"text":       "A sample moment that only Fox can see. Sign in as Panda and it is not there.",
		"visibility": object{"only": []string{fox}},
	})
	moment := publish(panda, object{"feed": "moments", "text": "早起的奖励 🌄 Worth the early start.", "attachments": s.pictures(panda, dawn, noon)})
	s.put(otter, moment+"/like", nil)
	s.put(fox, moment+"/like", nil)
	question := s.post(fox, moment+"/comments", object{"text": "How early is early?"})
	s.post(panda, moment+"/comments", object{"text": "Before second breakfast.", "reply_to": question["id"]})

	publish(fox, object{"feed": "home", "text": "A sample post. Home is public: it reaches everyone who follows me."})
	post := publish(heron, object{"feed": "home", "text": "Stood still for three hours. No fish, but this.", "attachments": s.pictures(heron, dusk)})
	s.put(fox, post+"/like", nil)
	s.post(otter, post+"/comments", object{"text": "Sorry about the fish."})
}

func (s *script) addNotice() {
	s.post(operator, "/v1/admin/tags/samples/users", object{"add": []string{otter, fox, panda, heron}})
	s.post(operator, "/v1/admin/notices", object{
		"title":    "A sample broadcast",
		"text":     "This went to everyone with the tag “samples”. Send your own from the console.",
		"audience": object{"tags": []string{"samples"}},
	})
}

func (s *script) tell(from, to, text string) object {
	return s.post(from, "/v1/messages", object{"to": to, "text": text})
}

func (s *script) read(user string, message object) {
	s.post(user, conversationOf(message)+"/read", object{"seq": message["seq"]})
}

func (s *script) react(user string, message object, emoji string) {
	s.put(user, fmt.Sprint(conversationOf(message), "/messages/", message["seq"], "/reactions/", url.PathEscape(emoji)), nil)
}

func conversationOf(message object) string {
	return "/v1/conversations/" + url.PathEscape(fmt.Sprint(message["conv"]))
}

// pictures uploads landscapes. A server with nowhere to keep files gets its samples without them.
func (s *script) pictures(user string, scenes ...func() landscape) (attachments []object) {
	uploads := *s
	for _, scene := range scenes {
		file := uploads.send(user, http.MethodPost, "/v1/files?name=sample.png", "image/png", scene().png())
		if uploads.err != nil {
			break
		}
		file["width"], file["height"] = pictureWidth, pictureHeight
		attachments = append(attachments, file)
	}
	return attachments
}
