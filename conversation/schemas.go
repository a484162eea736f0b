package conversation

import "github.com/imserver/imserver/gateway/api"

// This file has what the OpenAPI document needs to know of types, besides their tags.

// shownMessage describes a message as it is rendered.
type shownMessage struct {
	message
	Duplicate bool `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func (shownMessage) Schema() api.Schema {
	return api.Schema{Name: "Message", Doc: "Empty fields are left out."}
}
func (invite) Schema() api.Schema           { return api.Schema{Name: "Invite"} }
func (banItem) Schema() api.Schema          { return api.Schema{Name: "Ban"} }
func (shownSettings) Schema() api.Schema    { return api.Schema{Name: "Settings"} }
func (channelEvent) Schema() api.Schema     { return api.Schema{Name: "ChannelEvent"} }
func (channelPage) Schema() api.Schema      { return api.Schema{Name: "ChannelPage"} }
func (memberItem) Schema() api.Schema       { return api.Schema{Name: "Member"} }
func (markData) Schema() api.Schema         { return api.Schema{Name: "Mark"} }
func (conversationList) Schema() api.Schema { return api.Schema{Name: "ConversationList"} }

func (view) Schema() api.Schema {
	return api.Schema{Name: "Conversation", Doc: "A direct chat, a group, a channel or a thread, as the caller sees it."}
}

func (sendRequest) Schema() api.Schema {
	return api.Schema{OneOf: []string{"to", "conv"}, AnyOf: []string{"text", "custom", "attachments", "streaming"}}
}

func (conv) Schema() api.Schema {
	return api.Schema{
		Name:    "Conv",
		Doc:     "`group:<id>`, `channel:<id>`, `thread:<id>`, or `conv:<a>:<b>` with the user IDs in byte order and `%` and `:` in them written `%25` and `%3A`.",
		Pattern: `^((group|channel|thread):(0|[1-9][0-9]{0,17}|[1-8][0-9]{18})|(group|channel):k[0-9a-f]{32}|conv:([^:%\x00-\x1f\x7f-\x9f]|%25|%3A)+:([^:%\x00-\x1f\x7f-\x9f]|%25|%3A)+)$`,
	}
}
