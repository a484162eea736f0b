package source

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
)

// Stream Chat's import file is records of a type and an item, in any order.

type streamRecord struct {
	Type string         `json:"type"`
	Item jsontext.Value `json:"item"`
}

// streamItem has the fields of every type of item.
type streamItem struct {
	ID        string     `json:"id"`
	Type      string     `json:"type"`
	Name      string     `json:"name"`
	Image     string     `json:"image"`
	CreatedAt streamTime `json:"created_at"`
	DeletedAt streamTime `json:"deleted_at"`

	UserMutes     []string   `json:"user_mutes"`
	ChannelMutes  []string   `json:"channel_mutes"`
	Teams         []string   `json:"teams"`
	Blocked       []string   `json:"blocked_user_ids"`
	Banned        bool       `json:"banned"`
	DeactivatedAt streamTime `json:"deactivated_at"`

	MemberIDs   []string   `json:"member_ids"`
	CreatedBy   string     `json:"created_by"`
	Team        string     `json:"team"`
	Frozen      bool       `json:"frozen"`
	Disabled    bool       `json:"disabled"`
	BannedUsers []string   `json:"banned_users"`
	TruncatedAt streamTime `json:"truncated_at"`

	ChannelType      string     `json:"channel_type"`
	ChannelID        string     `json:"channel_id"`
	ChannelMemberIDs []string   `json:"channel_member_ids"`
	UserID           string     `json:"user_id"`
	Moderator        bool       `json:"is_moderator"`
	Role             string     `json:"channel_role"`
	Invited          bool       `json:"invited"`
	AcceptedAt       streamTime `json:"invite_accepted_at"`
	LastRead         streamTime `json:"last_read"`
	HiddenBefore     streamTime `json:"hide_messages_before"`

	User        string           `json:"user"`
	Text        string           `json:"text"`
	Parent      string           `json:"parent_id"`
	Quoted      string           `json:"quoted_message_id"`
	Mentions    []string         `json:"mentioned_users_ids"`
	Attachments []map[string]any `json:"attachments"`
	EditedAt    streamTime       `json:"message_text_updated_at"`
	PinnedAt    streamTime       `json:"pinned_at"`
	PinExpires  streamTime       `json:"pin_expires"`
	Shadowed    bool             `json:"shadowed"`
	VisibleTo   []string         `json:"restricted_visibility"`
	MessageID   string           `json:"message_id"`
}

// streamTime may be null or empty.
type streamTime struct{ time.Time }

func (t *streamTime) UnmarshalJSON(data []byte) error {
	if string(data) == `""` {
		return nil
	}
	return t.Time.UnmarshalJSON(data)
}

// streamFields are Stream's own fields of each type of item. Any other is the application's.
var streamFields = map[string][]string{
	"user": strings.Fields(`id name image role teams teams_role language invisible banned ban_expires blocked_user_ids
		channel_mutes user_mutes push_notifications push_preferences privacy_settings deactivated_at`),
	"channel": strings.Fields(`id name image type member_ids created_by team frozen disabled banned_users truncated_at`),
	"message": strings.Fields(`id type channel_type channel_id channel_member_ids user text html attachments parent_id
		show_in_channel quoted_message_id mentioned_users_ids message_text_updated_at pinned pinned_at pinned_by_id pin_expires
		shadowed restricted_visibility`),
	"member":   strings.Fields(`channel_type channel_id channel_member_ids user_id is_moderator channel_role invited invite_accepted_at last_read hide_messages_before`),
	"reaction": strings.Fields(`message_id type user_id`),
}

// streamReactions are those that Stream's own components offer.
var streamReactions = map[string]string{"like": "👍", "love": "❤️", "haha": "😂", "wow": "😮", "sad": "😢"}

type stream struct {
	*converter
	records int
	// latest is the time of the last message, which the next follows if it has none.
	latest time.Time
}

func (c *converter) readStream(_ string, input io.Reader) error {
	input, err := expect("stream", input)
	if err != nil {
		return err
	}
	s := &stream{converter: c, latest: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}
	return eachRecord(c, input, s.addRecord)
}

func (s *stream) addRecord(r streamRecord) error {
	s.records++
	if r.Type == "" || r.Item.Kind() != '{' {
		return errors.New(`a record of Stream Chat is {"type": …, "item": {…}}`)
	}
	own, known := streamFields[r.Type]
	if !known {
		s.losses[fmt.Sprintf("items of the type %.40q", r.Type)]++
		return nil
	}
	item, custom, err := decodeStreamItem(r.Item, own)
	if err != nil {
		return err
	}
	shown := profile{Name: item.Name, Avatar: item.Image, Custom: customOf(s.converter, custom)}
	switch r.Type {
	case "user":
		if !item.DeletedAt.IsZero() {
			s.losses["deleted users' profiles"]++
			shown = profile{}
		}
		if len(item.UserMutes)+len(item.ChannelMutes) > 0 {
			s.losses["users' lists of mutes"]++
		}
		banned := item.Banned || !item.DeactivatedAt.IsZero() || !item.DeletedAt.IsZero()
		s.writeUser(user{ID: s.id(item.ID), profile: shown, Teams: item.Teams, Blocks: s.ids(item.Blocked), Banned: banned})
	case "channel":
		s.addChannel(item, shown)
	case "member":
		s.addMember(item)
	case "message":
		s.addMessageItem(item, shown.Custom)
	case "reaction":
		named, _ := emojiNamed(item.Type)
		emoji := cmp.Or(streamReactions[item.Type], named, item.Type)
		s.add(entry{Message: message{ID: shortened(item.MessageID), Reactions: map[string][]string{emoji: s.ids([]string{item.UserID})}}})
	}
	return nil
}

// decodeStreamItem parts Stream's own fields from the application's, which may have the names of another type's.
func decodeStreamItem(encoded jsontext.Value, own []string) (item streamItem, custom map[string]jsontext.Value, _ error) {
	if err := json.Unmarshal(encoded, &custom, lenient); err != nil {
		return item, nil, err
	}
	kept := map[string]jsontext.Value{}
	for _, name := range append([]string{"created_at", "updated_at", "deleted_at"}, own...) {
		if custom[name] != nil {
			kept[name] = custom[name]
			delete(custom, name)
		}
	}
	encoded, err := json.Marshal(kept, lenient)
	if err == nil {
		err = json.Unmarshal(encoded, &item, lenient)
	}
	return item, custom, err
}

// shortened fits an ID into ours, which may have half as many bytes as Stream's.
func shortened(id string) string {
	if len(id) <= api.MaxIDBytes*3/4 {
		return id
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
}

// streamKey is a channel's type and ID. One with no ID is known by its members.
func streamKey(kind, id string, members []string) string {
	if id == "" {
		id = fmt.Sprintf("members-%.16x", sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(members)), ","))))
	}
	return kind + ":" + id
}

func (s *stream) addChannel(item streamItem, shown profile) {
	key := streamKey(item.Type, item.ID, item.MemberIDs)
	v := s.conversation(key)
	v.key, v.profile, v.team, v.owner = s.id(key), shown, item.Team, s.id(item.CreatedBy)
	v.direct, v.channel = item.ID == "" && len(s.ids(item.MemberIDs)) == 2, item.Type == "livestream"
	v.members, v.barred, v.deletedUntil = append(v.members, s.ids(item.MemberIDs)...), append(v.barred, s.ids(item.BannedUsers)...), item.TruncatedAt.Time
	if v.direct {
		v.members = s.ids(item.MemberIDs)
	}
	if item.Frozen || item.Disabled {
		v.settings["post"] = "nobody"
	}
	if !item.DeletedAt.IsZero() {
		s.losses["deleted channels"]++
		v.key, v.deletedUntil = "", time.Now()
	}
}

func (s *stream) addMember(item streamItem) {
	v, member := s.conversation(streamKey(item.ChannelType, item.ChannelID, item.ChannelMemberIDs)), s.id(item.UserID)
	if item.Invited && item.AcceptedAt.IsZero() {
		v.barred = append(v.barred, member)
	}
	if !v.direct {
		v.members = append(v.members, member)
	}
	if item.Moderator || item.Role == "channel_moderator" {
		v.admins = append(v.admins, member)
	}
	if !item.LastRead.IsZero() {
		v.readAt[member] = item.LastRead.Time
	}
	if !item.HiddenBefore.IsZero() {
		v.hiddenBefore[member] = item.HiddenBefore.Time
	}
}

func (s *stream) addMessageItem(item streamItem, custom jsontext.Value) {
	m := message{
		ID: shortened(cmp.Or(item.ID, fmt.Sprint("record-", s.records))), From: s.id(item.User), Text: item.Text, Custom: custom,
		Thread: shortened(item.Parent), ReplyTo: shortened(item.Quoted), Mentions: s.ids(item.Mentions),
		CreatedAt: item.CreatedAt.UTC(), EditedAt: item.EditedAt.UTC(),
		Pinned: !item.PinnedAt.IsZero() && (item.PinExpires.IsZero() || item.PinExpires.After(time.Now())),
	}
	switch {
	case item.Type == "deleted" || !item.DeletedAt.IsZero():
		s.add(entry{Message: message{ID: m.ID}, Deleted: true})
		return
	case item.Shadowed || len(item.VisibleTo) > 0 || item.Type == "ephemeral" || item.Type == "error":
		s.losses["messages that only some members could see"]++
		return
	case m.CreatedAt.IsZero():
		s.losses["messages' times, which the file lacks; each follows the message before it"]++
		m.CreatedAt = s.latest
	}
	s.latest = m.CreatedAt
	for _, a := range item.Attachments {
		size, _ := a["file_size"].(float64)
		m.Attachments = append(m.Attachments, api.Attachment{
			URL:  cmp.Or(field(a, "og_scrape_url"), field(a, "asset_url"), field(a, "image_url"), field(a, "title_link"), field(a, "thumb_url")),
			Name: cmp.Or(field(a, "title"), field(a, "fallback")), MIME: field(a, "mime_type"), Size: uint64(max(size, 0)), Thumbnail: field(a, "thumb_url"),
		})
	}
	s.addMessage(streamKey(item.ChannelType, item.ChannelID, item.ChannelMemberIDs), s.records, m)
}
