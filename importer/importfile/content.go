package importfile

import (
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// Content is what the lines of a message and of a post have in common.
type Content struct {
	Text        string           `json:"text,omitzero" is:"text"`
	Custom      api.Custom       `json:"custom,omitzero"`
	Attachments []api.Attachment `json:"attachments,omitempty" is:"max=20"`
	CreatedAt   api.Time         `json:"created_at" is:"required"`
}

// Check refuses what the tags cannot.
func (c Content) Check() error {
	return api.CheckContent(c.Text, c.Custom, c.Attachments)
}

const clientIDPrefix = "import:"

// ClientID keeps an old system's IDs apart from those that clients choose.
func ClientID(id string) string { return clientIDPrefix + id }

// IsClientID reports whether a client_id is that of something imported.
func IsClientID(clientID string) bool { return strings.HasPrefix(clientID, clientIDPrefix) }

// Changed is the refusal of a line whose ID, which is in a field, was imported as something else.
func Changed(field string) error {
	return problem.Conflict.Errorf("this %s was already imported with other content or another time", field)
}

// Fact sums up one thing that a line says, such as a name or a member. An import keeps those that it has met and
// acts on each once, so that importing again undoes nothing that was done since.
func Fact(s timeline.Source, field string, value any) string {
	return timeline.ID(timeline.DigestOf(timeline.EncodeJSON(s, []any{field, value}))).Row()
}
