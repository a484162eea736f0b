package conversation

import (
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/timeline"
)

// previewsPart has the previews of a message's links. Their images are among the files that it carries.
type previewsPart struct {
	partDefaults
	preview.Fields
}

func (previewsPart) operations(s *Service) []api.Operation {
	s.previews = preview.NewJob(s.options.Previews, s.options.DB, "message.preview", readPreviewed, s.writePreviews)
	if s.options.Previews != nil {
		s.Observe(func(tx *timeline.Tx, change Change) {
			if change.Type == Sent {
				c := conv.ParseStored(tx, change.Conv)
				s.previews.Review(tx, change.Slot, conv.MessageRef{Conv: c, Seq: change.Seq}, c.Messages().Event(tx, change.Seq).Value.JSON)
			}
		})
	}
	return nil
}

func (previewsPart) take(sent sentParts, m *message) {
	m.NoPreviews = sent.Previews != nil && !*sent.Previews
}

func (previewsPart) erase(_ *Service, _ *timeline.Tx, _ conv.Conv, m *message, _ ending) {
	m.Fields = preview.Fields{}
}

func readPreviewed(s timeline.Source, ref conv.MessageRef) preview.Subject {
	m := parseMessage(s, unseen(s, ref.Conv, ref.Seq))
	return preview.Subject{Author: m.From, Text: m.Text, Fields: m.Fields}
}

func (s *Service) writePreviews(tx *timeline.Tx, ref conv.MessageRef, next preview.Fields) {
	m := parseMessage(tx, unseen(tx, ref.Conv, ref.Seq))
	carried := m.links()
	m.Fields = next
	s.options.Files.Carry(tx, m.carrier(), carried, m.links())
	s.tellChanged(tx, ref.Conv, replaceMessage(tx, ref.Conv, m))
}
