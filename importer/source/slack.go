package source

import (
	"archive/zip"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/unicode/norm"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/storage/scratch"
)

// A Slack export has lists of users and of each kind of conversation, and a folder for each conversation with
// a file for each day.

type slack struct {
	*converter
	files fs.FS
	// names has what a mention of each user shows, and channelNames that of each public channel.
	names, channelNames map[string]string
	admins              []string
}

type slackUser struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
	Admin   bool   `json:"is_admin"`
	Guest   bool   `json:"is_restricted"`
	Profile struct {
		RealName    string `json:"real_name"`
		DisplayName string `json:"display_name"`
		Image       string `json:"image_192"`
	} `json:"profile"`
}

type slackConversation struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Creator  string   `json:"creator"`
	Archived bool     `json:"is_archived"`
	Private  bool     `json:"is_private"`
	Members  []string `json:"members"`
	Topic    struct {
		Value string `json:"value"`
	} `json:"topic"`
	Purpose struct {
		Value string `json:"value"`
	} `json:"purpose"`
}

// slackRef names a message by the time that it was sent, or is the time of an edit.
type slackRef struct {
	TS string `json:"ts"`
}

type slackMessage struct {
	slackRef
	Subtype  string `json:"subtype"`
	User     string `json:"user"`
	Username string `json:"username"`
	Author   struct {
		RealName string `json:"real_name"`
	} `json:"user_profile"`
	Text        string      `json:"text"`
	Blocks      []any       `json:"blocks"`
	Attachments []any       `json:"attachments"`
	ThreadTS    string      `json:"thread_ts"`
	Edited      slackRef    `json:"edited"`
	PinnedTo    []string    `json:"pinned_to"`
	Files       []slackFile `json:"files"`
	File        *slackFile  `json:"file"`
	Reactions   []struct {
		Name  string   `json:"name"`
		Users []string `json:"users"`
	} `json:"reactions"`

	// The record of an edit or a deletion names its message in one of these.
	OriginalTS string        `json:"original_ts"`
	DeletedTS  string        `json:"deleted_ts"`
	Original   slackRef      `json:"original"`
	Changed    *slackMessage `json:"message"`
}

type slackFile struct {
	Name string `json:"name"`
	MIME string `json:"mimetype"`
	Size uint64 `json:"size"`
	URL  string `json:"url_private"`
}

var (
	slackDay    = regexp.MustCompile(`^\d{4}-\d\d-\d\d\.json$`)
	slackNotice = regexp.MustCompile(`^(channel_|group_|bot_(add|remove|enable|disable)$|(un)?pinned_item$|reminder_add$|app_conversation_)`)
)

// readSlack takes the zip, or the directory that it was unpacked into.
func (c *converter) readSlack(name string, input io.Reader) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return c.readSlackFiles(os.DirFS(name))
	}
	input, err := expect("slack", input)
	if err != nil {
		return err
	}
	spool, err := scratch.New() // a zip is read from its end, which a pipe does not allow
	if err != nil {
		return err
	}
	defer spool.Discard()
	whole, err := spool.Append(input)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(whole, whole.Size())
	if err != nil {
		return fmt.Errorf("the zip is damaged or cut short; download it again: %w", err)
	}
	for _, file := range archive.File { // an fs.FS has only names in UTF-8, with forward slashes
		file.Name = strings.ToValidUTF8(strings.ReplaceAll(file.Name, `\`, "/"), "\uFFFD")
	}
	return c.readSlackFiles(archive)
}

func (c *converter) readSlackFiles(files fs.FS) error {
	var names, roots []string
	err := fs.WalkDir(files, ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, name)
			if d.Name() == "users.json" || d.Name() == "org_users.json" {
				roots = append(roots, path.Dir(name))
			}
		}
		return err
	})
	roots = slices.Compact(roots)
	switch {
	case err != nil:
		return err
	case len(roots) == 0:
		return cmp.Or(refusal("slack", formatOf(strings.Join(names, "\n"), exportsByName)), errors.New("this is not Slack's export as JSON, which has users.json"))
	case len(roots) > 1:
		return fmt.Errorf("this has %d workspaces, such as %q: unpack it, and import the folder of each", len(roots), roots[len(roots)-1])
	}
	s := &slack{converter: c, files: files, names: map[string]string{}, channelNames: map[string]string{}}
	folders, err := s.readLists(roots[0])
	for _, name := range names {
		if err != nil || !slackDay.MatchString(path.Base(name)) {
			continue
		}
		folder := path.Base(path.Dir(name))
		id := cmp.Or(folders[norm.NFKC.String(folder)], folders[norm.NFKC.String(unmangled(folder))], "?"+folder)
		err = readSlackFile(s, name, func(m slackMessage) error { return s.addRecord(id, m) })
	}
	return err
}

// unmangled undoes what many programs make of Slack's names of folders, which are UTF-8 but not flagged so.
func unmangled(folder string) string {
	original, _ := charmap.CodePage437.NewEncoder().String(norm.NFC.String(folder))
	return original
}

// readSlackFile takes a missing file for an empty one, since only some plans export private conversations.
func readSlackFile[T any](s *slack, name string, visit func(T) error) error {
	file, err := s.files.Open(name)
	if err == nil {
		defer file.Close()
		err = eachRecord(s.converter, file, visit)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q: %w", name, err)
	}
	return nil
}

// readLists returns the IDs of the conversations by the names of their folders.
func (s *slack) readLists(root string) (map[string]string, error) {
	for _, list := range []string{"users.json", "org_users.json"} {
		if err := readSlackFile(s, path.Join(root, list), s.addUser); err != nil {
			return nil, err
		}
	}
	folders := map[string]string{}
	for _, list := range []string{"channels", "groups", "mpims", "dms"} {
		err := readSlackFile(s, path.Join(root, list+".json"), func(listed slackConversation) error {
			folders[listed.ID], folders[norm.NFKC.String(cmp.Or(listed.Name, listed.ID))] = listed.ID, listed.ID
			s.addConversation(list, listed)
			return api.CheckID("id", listed.ID)
		})
		if err != nil {
			return nil, err
		}
	}
	return folders, nil
}

func (s *slack) addUser(u slackUser) error {
	name := cmp.Or(u.Profile.RealName, u.Profile.DisplayName, u.Name)
	s.names[u.ID] = cmp.Or(u.Profile.DisplayName, name, u.ID)
	if u.Admin {
		s.admins = append(s.admins, s.id(u.ID))
	}
	confined := u.Guest && !u.Deleted && s.Team != ""
	if confined {
		s.losses["guests' and outsiders' access: they are banned, since the team would show them every public channel"]++
	}
	s.writeUser(user{ID: s.id(u.ID), profile: profile{Name: name, Avatar: u.Profile.Image}, Banned: u.Deleted || confined})
	return api.CheckID("id", u.ID)
}

// meet makes those whom the export names but does not list, as it does people of other organisations.
func (s *slack) meet(users ...string) []string {
	for _, id := range users {
		if id == "USLACKBOT" && s.names[id] == "" {
			_ = s.addUser(slackUser{ID: id, Name: "Slackbot"})
		} else if id != "" && s.names[id] == "" {
			_ = s.addUser(slackUser{ID: id, Guest: true}) // the server says what is wrong with an ID
		}
	}
	return s.ids(users)
}

func (s *slack) addConversation(list string, listed slackConversation) {
	v := s.conversation(listed.ID)
	v.key, v.members, v.owner = s.id(listed.ID), s.meet(listed.Members...), s.id(listed.Creator)
	v.direct = list == "dms" && (len(v.members) == 1 || len(v.members) == 2)
	if list == "dms" || list == "mpims" { // whose name and purpose only list the members
		return
	}
	about := map[string]string{"topic": unescape.Replace(listed.Topic.Value), "purpose": unescape.Replace(listed.Purpose.Value)}
	maps.DeleteFunc(about, func(_, text string) bool { return text == "" })
	v.Name, v.Custom = listed.Name, customOf(s.converter, about)
	v.admins, v.channel, v.settings["history"] = s.admins, list == "channels" && !listed.Private, "all"
	if v.channel {
		s.channelNames[listed.ID] = listed.Name
	}
	if v.channel && s.Team != "" {
		v.settings["join"], v.settings["listed"] = "open", true
	}
	if listed.Archived {
		v.settings["post"] = "nobody"
	}
}

func (s *slack) addRecord(conv string, r slackMessage) error {
	idOf := func(ts string) string { return conv + "/" + ts }
	changed := cmp.Or(r.Changed, &r)
	target := idOf(cmp.Or(r.DeletedTS, r.OriginalTS, r.Original.TS, changed.TS))
	switch {
	case r.Subtype == "message_deleted" || r.Subtype == "tombstone" || changed.Subtype == "tombstone":
		s.add(entry{Message: message{ID: target}, Deleted: true})
		return nil
	case r.Subtype == "message_changed":
		edit := message{ID: target, EditedAt: slackTime(r.TS)}
		edit.Text, edit.Mentions = s.plain(changed.markup())
		s.add(entry{Message: edit})
		return nil
	case slackNotice.MatchString(r.Subtype):
		s.losses["notices of joining, leaving and settings"]++
		return nil
	case slackTime(r.TS).IsZero():
		return fmt.Errorf("ts is not a time: %q", r.TS)
	}
	if s.meet(r.User); r.User != "" && s.names[r.User] == r.User && r.Author.RealName != "" {
		s.names[r.User] = r.Author.RealName
		s.writeUser(user{ID: s.id(r.User), profile: profile{Name: r.Author.RealName}})
	}
	m := message{ID: idOf(r.TS), From: s.id(r.User), CreatedAt: slackTime(r.TS), EditedAt: slackTime(r.Edited.TS), Pinned: len(r.PinnedTo) > 0}
	m.Text, m.Mentions = s.plain(r.markup())
	if r.ThreadTS != "" && r.ThreadTS != r.TS {
		m.Thread = idOf(r.ThreadTS)
	}
	if r.User == "" && r.Username != "" {
		m.Custom = customOf(s.converter, map[string]string{"username": r.Username})
	}
	if r.File != nil && len(r.Files) == 0 {
		r.Files = []slackFile{*r.File}
	}
	for _, file := range r.Files {
		link, _, _ := strings.Cut(file.URL, "?") // the query has a token that opens all of the export's files
		if link != "" {
			s.losses["files' contents; their links lead to Slack"]++
		}
		m.Attachments = append(m.Attachments, api.Attachment{URL: link, Name: file.Name, MIME: file.MIME, Size: file.Size})
	}
	m.Reactions = map[string][]string{}
	for _, reaction := range r.Reactions {
		emoji, known := emojiNamed(reaction.Name)
		if !known {
			s.losses["pictures of custom emoji in reactions, which show as :name:"]++
			emoji = ":" + reaction.Name + ":"
		}
		m.Reactions[emoji] = append(m.Reactions[emoji], s.meet(reaction.Users...)...)
	}
	s.addMessage(conv, 0, m)
	return nil
}

// slackTime reads seconds since 1970, with a fraction. It is zero for anything else.
func slackTime(ts string) time.Time {
	since, err := time.ParseDuration(ts + "s")
	if err != nil || since <= 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(since)).UTC()
}
