package feed

import (
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/timeline"
)

// links returns those to the files that a post carries.
func (c storedContent) links() []string { return append(files.Links(c.Attachments), c.Images()...) }

func readPreviewed(s timeline.Source, id timeline.ID) preview.Subject {
	p, _ := post.Get(s, id)
	body := timeline.DecodeJSON[storedContent](s, p.Content)
	return preview.Subject{Author: p.Author, Text: body.Text, Fields: body.Fields}
}

func (ps *posts) writePreviews(tx *timeline.Tx, id timeline.ID, next preview.Fields) {
	p, _ := post.Get(tx, id)
	body := timeline.DecodeJSON[storedContent](tx, p.Content)
	carried := body.links()
	body.Fields = next
	p.Content = timeline.EncodeJSON(tx, body)
	p.Put(tx)
	ps.files.Carry(tx, carrierOf(&p), carried, body.links())
	ps.updated.Emit(tx, id.Slot(), id)
}
