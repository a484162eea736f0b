package importfile

import (
	"time"

	"github.com/imserver/imserver/gateway/api"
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
	switch {
	case c.CreatedAt == 1: // which is what any earlier time is read as
		return problem.Invalid.Errorf("created_at must be after the start of 1970")
	case c.CreatedAt > api.TimeOf(time.Now()):
		return problem.Invalid.Errorf("created_at is in the future; check its time zone")
	}
	return api.CheckContent(c.Text, c.Custom, c.Attachments)
}

// ClientID keeps an old system's IDs apart from those that clients choose.
func ClientID(id string) string { return "import:" + id }

// Refusal words the outcome of Once.Do for a line whose ID is in a field. It is nil for a success.
func Refusal(field string, err error) *problem.Error {
	if problem.Conflict.Is(err) {
		err = problem.Conflict.Errorf("this %s was already imported with other content or another time", field)
	}
	if err == nil {
		return nil
	}
	return problem.From(err)
}
