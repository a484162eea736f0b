package source

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// markup returns all that a message shows, in Slack's markup.
func (r *slackMessage) markup() string {
	text := r.Text
	// The text repeats what a person typed, but is only the notification of a message that an app laid out.
	if text == "" || slices.ContainsFunc(r.Blocks, func(block any) bool { return field(block, "type") != "rich_text" }) {
		text = cmp.Or(layoutText(r.Blocks, "\n"), text)
	}
	parts := []any{text}
	for _, a := range r.Attachments {
		link := cmp.Or(field(a, "from_url"), field(a, "original_url"))
		if link == "" {
			parts = append(parts, cmp.Or(layoutText(a, "\n"), field(a, "fallback")))
		} else if text == "" { // it previews a page or another message, which may be deleted or private by now
			parts = append(parts, "<"+link+">")
		}
	}
	return layoutText(parts, "\n")
}

func field(object any, name string) string {
	fields, _ := object.(map[string]any)
	text, _ := fields[name].(string)
	return text
}

// layoutText gathers the text of a block or an attachment, or of a list of them, without buttons and menus.
func layoutText(layout any, separator string) string {
	var parts []string
	switch layout := layout.(type) {
	case string:
		return layout
	case []any:
		for _, item := range layout {
			parts = append(parts, layoutText(item, separator))
		}
	case map[string]any:
		switch kind := field(layout, "type"); kind {
		case "actions", "input":
			return ""
		case "user":
			return "<@" + field(layout, "user_id") + ">"
		case "channel":
			return "<#" + field(layout, "channel_id") + ">"
		case "broadcast":
			return "<!" + field(layout, "range") + ">"
		case "emoji":
			return ":" + field(layout, "name") + ":"
		case "link":
			return "<" + field(layout, "url") + "|" + field(layout, "text") + ">"
		case "text": // which, unlike the others, is not escaped
			return strings.NewReplacer("&", "&amp;", "<", "&lt;").Replace(field(layout, "text"))
		case "rich_text_section", "rich_text_quote", "rich_text_preformatted":
			return layoutText(layout["elements"], "")
		}
		for _, name := range []string{"pretext", "title", "title_link", "text", "value", "fields", "elements", "blocks", "image_url", "footer"} {
			parts = append(parts, layoutText(layout[name], "\n"))
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

const slackReference = `<[^<>\n]+>`

var (
	slackReferences = regexp.MustCompile(slackReference)
	// slackTokens matches code too, since a name between colons is no emoji there.
	slackTokens = regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|" + slackReference + `|:[a-z0-9_+-]+:(?::skin-tone-[2-6]:)?`)
	unescape    = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&")
)

// plain returns what a reader sees of some markup, and whom it mentions. Marks such as *bold* stay as typed.
func (s *slack) plain(markup string) (text string, mentions []string) {
	reference := func(token string) string {
		target, label, _ := strings.Cut(token[1:len(token)-1], "|")
		switch {
		case strings.HasPrefix(target, "@"):
			if s.names[target[1:]] != "" {
				mentions = append(mentions, target[1:])
			}
			return "@" + cmp.Or(s.names[target[1:]], label, target[1:])
		case strings.HasPrefix(target, "#"):
			return "#" + cmp.Or(s.channelNames[target[1:]], label, "private-channel")
		case strings.HasPrefix(target, "!"): // everyone, a group of users or a date
			return cmp.Or(label, "@"+target[1:])
		case target == "mailto:"+label || target == "tel:"+label:
			return label
		case label == "" || strings.HasSuffix(target, "//"+label) || label == target:
			return target
		}
		return label + " (" + target + ")"
	}
	text = slackTokens.ReplaceAllStringFunc(markup, func(token string) string {
		if token[0] != ':' {
			return slackReferences.ReplaceAllStringFunc(token, reference)
		}
		emoji, _ := emojiNamed(token[1 : len(token)-1])
		return cmp.Or(emoji, token)
	})
	return unescape.Replace(text), s.ids(mentions)
}
