package api

import (
	"cmp"
	"time"

	"github.com/imserver/imserver/timeline/problem"
)

// Imported is what a message and a post have in common in an import.
type Imported struct {
	Text        string       `json:"text,omitzero" is:"text"`
	Custom      Custom       `json:"custom,omitzero"`
	Attachments []Attachment `json:"attachments,omitempty" is:"max=20"`
	CreatedAt   Time         `json:"created_at" is:"required"`
}

// CheckImported checks an item, whose ID in the old system is in a field.
func (i Imported) CheckImported(field, id string) error {
	var timeErr error
	switch {
	case i.CreatedAt == 1: // which is what any earlier time is read as
		timeErr = problem.Invalid.Errorf("created_at must be after the start of 1970")
	case i.CreatedAt > TimeOf(time.Now()):
		timeErr = problem.Invalid.Errorf("created_at is in the future; check its time zone")
	}
	return cmp.Or(CheckID(field, id), timeErr, CheckContent(i.Text, i.Custom, i.Attachments))
}

// ImportedClientID keeps an old system's IDs apart from those that clients choose.
func ImportedClientID(id string) string { return "import:" + id }

// ImportRefusal words the outcome of Once.Do for an item whose ID is in a field. It is nil for a success.
func ImportRefusal(field string, err error) *problem.Error {
	if problem.Conflict.Is(err) {
		err = problem.Conflict.Errorf("this %s was already imported with other content or another time", field)
	}
	if err == nil {
		return nil
	}
	return problem.From(err)
}
