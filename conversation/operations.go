package conversation

import (
	"slices"

	"github.com/imserver/imserver/conversation/internal/channel"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
)

const (
	oneConv    = " /v1/conversations/{conv}"
	oneMessage = oneConv + "/messages/{seq}"
)

var (
	messageReaders      = []string{"message.get", "message.list"}
	conversationReaders = []string{"conversation.get", "conversation.list"}
)

// Operations returns chat's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("chat", slices.Concat(s.messageOperations(), s.partOperations, s.conversationOperations(), s.memberOperations(), s.backendOperations())...)
}

func (s *Service) messageOperations() []api.Operation {
	return []api.Operation{
		declareSend(api.Ordered("message.send", "POST /v1/messages", s.beginSend)).Returns(shownMessage{}).
			Doc("Send a message. The answer means that the message is durable."),
		api.Ordered("message.append", "POST"+oneMessage+"/parts", s.streams.beginAppend).
			Names(api.WritesIn, "conv").Texts("text").Continues(s.streams.textSoFar).ImpliedBy("message.send").
			HonoursVetting().Returns(appended{}).Pushes(partPush).Doc("Add a part to a streamed message. A repeat is harmless, and a gap is a conflict."),
		api.Op("message.list", "GET"+oneConv+"/messages", s.listMessages).Names(api.ReadsIn, "conv").Returns(api.List[shownMessage]{}).
			Doc("List a conversation's messages. Newest first by default. A cursor takes the place of `before`, `after` and `around`."),
		api.Op("message.get", "GET"+oneMessage, s.getMessage).Names(api.ReadsIn, "conv").Returns(shownMessage{}).Doc("Get a message."),
		api.Ordered("message.edit", "PATCH"+oneMessage, s.beginEdit).
			Names(api.WritesIn, "conv").Names(api.Lists, "mentions").Texts("text", "attachments.name").ImpliedBy("message.send").
			Returns(shownMessage{}).Shows(messageReaders...).Doc("Edit one's own message."),
		api.Ordered("message.recall", "DELETE"+oneMessage, s.beginRecall).Names(api.ReadsIn, "conv").Returns(shownMessage{}).Shows(messageReaders...).
			Doc("Erase a message's content. For its author, even after leaving, or an admin of the group."),
		api.Ordered("message.hide", "PUT"+oneMessage+"/hidden", s.beginHide).Names(api.ReadsIn, "conv").Returns(api.Empty{}).
			Doc("Delete a message for the caller alone."),
	}
}

func (s *Service) conversationOperations() []api.Operation {
	return []api.Operation{
		api.Op("conversation.list", "GET /v1/conversations", s.listConversations).NamesNobody().
			Doc("List conversations, pinned ones first and then the latest."),
		api.Op("conversation.search", "GET /v1/directory/conversations", s.searchConversations).NamesNobody().
			Doc("Find the listed groups and channels of the caller's teams, or of the pool, in order of name."),
		api.Op("conversation.get", "GET"+oneConv, s.getConversation).Names(api.ReadsIn, "conv").Doc("Get a conversation."),
		api.Ordered("conversation.update", "PATCH"+oneConv, s.beginUpdate).
			Names(api.ReadsIn, "conv").Names(api.Opens, "conv").When("settings").Texts("name").
			Returns(view{}).Shows(conversationReaders...).
			Doc("Change one's own view, or a group's details. `name`, `avatar`, `custom` and `settings` need an admin of the group, but either user of a direct chat sets `settings.retention_seconds`."),
		api.Ordered("conversation.read", "POST"+oneConv+"/read", s.beginMark(conv.WasRead)).Names(api.ReadsIn, "conv").
			Returns(view{}).Shows(conversationReaders...).Pushes(readPush).
			Doc("Move the read mark. A mark never moves back, nor past the last message."),
		api.Ordered("conversation.delivered", "POST"+oneConv+"/delivered", s.beginMark(conv.WasDelivered)).Names(api.ReadsIn, "conv").
			Returns(view{}).Shows(conversationReaders...).
			Doc("Move the delivery mark."),
		api.Op("conversation.typing", "POST"+oneConv+"/typing", s.typing).Names(api.WritesIn, "conv").Pushes(typingPush).
			Doc("Tell the other members that the caller is typing."),
		api.Ordered("conversation.signal", "POST"+oneConv+"/signal", s.beginSignal).Names(api.WritesIn, "conv").
			ImpliedBy("message.send").Needs("message.send").Returns(api.Empty{}).Pushes(signalPush).
			Doc("Send an object of the app's own to the other members of a direct chat or a group who are connected. It is stored nowhere."),
		api.Op("receipt.list", "GET"+oneMessage+"/receipts", s.listReceipts).Names(api.ReadsIn, "conv").
			Doc("List the members of a group who have read a message, its author aside."),
		api.Op("conversation.sync", "GET"+oneConv+"/sync", s.syncChannel).Names(api.ReadsIn, "conv").Pushes(channel.Push).
			Doc("Read a channel's changes after a cursor. With none it starts at the oldest that is kept, and with `now` at the present."),
		api.Op("group.create", "POST /v1/groups", s.creating(conv.Group)).Names(api.Invites, "members").Texts("name").
			HonoursVetting().Shows(conversationReaders...).In("last_message").Doc("Create a group, owned by the caller."),
		api.Op("channel.create", "POST /v1/channels", s.creating(conv.Channel)).
			Names(api.Invites, "members").Texts("name").ImpliedBy("group.create").
			HonoursVetting().Shows(conversationReaders...).In("last_message").
			Doc("Create a channel, owned by the caller."),
		api.Op("thread.list", "GET /v1/threads", s.listThreads).NamesNobody().Doc("List the threads that the caller follows, the latest first."),
		api.Ordered("thread.follow", "PUT /v1/threads/{conv}", s.beginFollow(true)).Names(api.ReadsIn, "conv").
			Returns(view{}).Shows(conversationReaders...).Doc("Follow a thread, and so be told of its replies."),
		api.Ordered("thread.unfollow", "DELETE /v1/threads/{conv}", s.beginFollow(false)).Names(api.ReadsIn, "conv").
			Returns(view{}).Shows(conversationReaders...).Doc("Stop following a thread, until one next writes or is mentioned in it."),
	}
}

func (s *Service) memberOperations() []api.Operation {
	return []api.Operation{
		api.Op("member.list", "GET"+oneConv+"/members", s.listMembers).Names(api.ReadsIn, "conv").Doc("List members, or those who have asked to join."),
		api.Ordered("member.put", "PUT"+oneConv+"/members/{user}", s.beginPutMember).Names(api.ReadsIn, "conv").Names(api.Invites, "user").
			Returns(membership.Item{}).
			Doc("Add a member, join, or change a member's role or mute. Only the owner changes roles, and granting `owner` hands the group over."),
		api.Ordered("member.remove", "DELETE"+oneConv+"/members/{user}", s.beginRemoveMember).Names(api.ReadsIn, "conv").Names(api.Knows, "user").
			Returns(api.Empty{}).
			Doc("Remove a member, leave, or decline a request to join."),
		api.Ordered("ban.add", "PUT"+oneConv+"/bans/{user}", s.beginBan).Names(api.ReadsIn, "conv").Names(api.Knows, "user").
			Returns(banItem{}).Doc("Remove a user and keep them out."),
		api.Ordered("ban.remove", "DELETE"+oneConv+"/bans/{user}", s.beginUnban).Names(api.ReadsIn, "conv").Names(api.Knows, "user").
			Returns(api.Empty{}).Doc("Lift a ban."),
		api.Op("ban.list", "GET"+oneConv+"/bans", s.listBans).Names(api.ReadsIn, "conv").Shows("user.get").In("users").
			Doc("List those who are kept out."),
		api.Op("invite.create", "POST"+oneConv+"/invites", s.createInvite).Names(api.ReadsIn, "conv").ImpliedBy("member.put").
			Doc("Make an invitation. It ends when its maker loses the right to invite."),
		api.Op("invite.list", "GET"+oneConv+"/invites", s.listInvites).Names(api.ReadsIn, "conv").
			Doc("List invitations. A plain member sees only their own."),
		api.Op("invite.remove", "DELETE"+oneConv+"/invites/{code}", s.deleteInvite).Names(api.ReadsIn, "conv").Doc("End an invitation."),
		api.Op("invite.get", "GET /v1/invites/{code}", s.previewInvite).NamesNobody().Doc("See what an invitation is for."),
		api.Op("invite.accept", "POST /v1/invites/{code}", s.acceptInvite).NamesNobody().Tells(s.invitedTo).
			Shows(conversationReaders...).Doc("Join by an invitation."),
	}
}

func (s *Service) backendOperations() []api.Operation {
	const one = " /v1/admin/conversations/{conv}"
	return []api.Operation{
		api.Admin("GET /v1/admin/conversations", s.listAll).ID("admin.conversation.list").
			Doc("List groups and channels, the newest first, or one user's conversations."),
		api.Admin("GET"+one, asBackend(s.getConversation)).ID("admin.conversation.get").Doc("Get any conversation."),
		api.Admin("DELETE"+one, s.deleteConversation).ID("admin.conversation.delete").
			Doc("Delete a conversation. Every member hears `conversation.removed`, and its messages and threads are erased."),
		api.Admin("GET"+one+"/members", asBackend(s.listMembers)).ID("admin.member.list").Doc("List any conversation's members."),
		api.Raw("POST"+one+"/members", api.ForAdmin, s.serveBulk).ID("admin.member.change").Takes(bulkRequest{}).Returns(bulkResult{}).
			Doc("Add and remove up to 50,000 members, in a body of up to 8 MiB."),
		api.Admin("GET"+one+"/messages", asBackend(s.listMessages)).ID("admin.message.list").Returns(api.List[shownMessage]{}).
			Doc("List any conversation's messages, without moving a mark."),
		api.Admin("POST"+one+"/messages", s.sendFromApp).ID("admin.message.send").Returns(shownMessage{}).
			Doc("Send a message with no author, whose `system.type` is `app`. It counts as unread."),
		api.Admin("DELETE"+one+"/messages/{seq}", s.recallAsBackend).ID("admin.message.recall").Returns(shownMessage{}).
			Doc("Recall any message."),
		api.Admin("PUT /v1/admin/groups/{key}", s.puttingKeyed(conv.Group)).ID("admin.group.put").
			Doc("Make the group of a key, or update it. It has no owner, and blocks do not stop it."),
		api.Admin("PUT /v1/admin/channels/{key}", s.puttingKeyed(conv.Channel)).ID("admin.channel.put").
			Doc("Make the channel of a key, or update it."),
	}
}
