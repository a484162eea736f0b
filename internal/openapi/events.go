package openapi

import (
	"github.com/imserver/imserver/gateway/api"
)

// addSyncEvents defines Event, which the sync operation refers to.
func (g *generator) addSyncEvents() {
	event := func(name, data *schema) *schema {
		return object(map[string]*schema{"seq": {Type: "integer", Description: "1, 2, 3… for each user."}, "type": name, "data": data})
	}
	types := g.events[api.BySync]
	names := sortedKeys(types)
	known := &schema{Description: "A sync event of a type that this version has. `redacted` is one that the user may no longer see."}
	for _, name := range names {
		known.OneOf = append(known.OneOf, g.define(typeName(name)+"Event", event(oneOfStrings(name), types[name])))
	}
	other := event(&schema{Type: "string", Not: oneOfStrings(names...)}, &schema{})
	other.Description = "A sync event of a later version, or of the application's own. Skip a type that you do not know."
	g.define("Event", &schema{
		Description: "An entry of the caller's sync timeline. `data` is the state at the time of reading.",
		OneOf:       []*schema{g.define("KnownEvent", known), g.define("OtherEvent", other)},
	})
}

func (g *generator) addWebhooks() {
	var headers []node
	for _, name := range []string{"webhook-id", "webhook-timestamp", "webhook-signature"} {
		headers = append(headers, node{"name": name, "in": "header", "required": true, "schema": &schema{Type: "string"}})
	}
	for name, data := range g.events[api.ByWebhook] {
		body := g.define(typeName(name)+"Webhook", object(map[string]*schema{
			"id": g.ref("ID"), "type": oneOfStrings(name), "created_at": g.ref("Time"), "data": data,
		}))
		g.webhooks[name] = node{"post": node{
			"operationId": "webhook." + name, "summary": "Hear of " + name, "security": []node{}, "parameters": headers,
			"description": "Sent at least once, and signed as Standard Webhooks specifies.",
			"requestBody": node{"required": true, "content": content(body)},
			"responses":   node{"2XX": node{"description": "Received. After any other answer it is sent again."}},
		}}
	}
}
