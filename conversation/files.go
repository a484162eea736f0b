package conversation

import (
	"bytes"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/timeline"
)

func (m *message) carrier() files.Carrier { return files.Carrier{ID: m.ID, By: m.From} }

// links returns those to the files that a message carries.
func (m *message) links() []string { return append(files.Links(m.Attachments), m.Images()...) }

// filesPart keeps the uploads that a message's attachments link to, for as long as the message has them.
type filesPart struct{ partDefaults }

func (filesPart) added(s *Service, tx *timeline.Tx, _ conv.Conv, sent conv.Stored, imported bool) {
	if bytes.Contains(sent.JSON, []byte(files.Path)) { // most messages need not be parsed
		m := parseMessage(tx, sent)
		carrier := m.carrier()
		carrier.Imported = imported
		s.options.Files.Carry(tx, carrier, nil, files.Links(m.Attachments))
	}
}

func (filesPart) erase(s *Service, tx *timeline.Tx, _ conv.Conv, m *message, _ ending) {
	s.options.Files.Carry(tx, m.carrier(), m.links(), nil)
}

// putDetails is for every change that may give a group or a channel another name or avatar. It follows any
// change of the settings.
func (s *Service) putDetails(tx *timeline.Tx, c conv.Conv, d conv.Details, by files.Carrier) {
	by.AvatarOf = c.Owner
	s.options.Files.Carry(tx, by, []string{c.Details(tx).Avatar}, []string{d.Avatar})
	timeline.PutJSON(tx, c.DetailsKey(), d)
	s.relist(tx, c, d.Name)
}

// FindCarrier is a files.Finder. Who set a group's avatar is not stored, so it is nobody's use.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	c, isConv := conv.OwnerOf(key)
	if !isConv {
		return files.Carrier{}, nil
	}
	if key == c.DetailsKey() {
		return files.Carrier{AvatarOf: c.Owner}, []string{timeline.DecodeJSON[conv.Details](s, value).Avatar}
	}
	e, isMessage := conv.MessageKind.EventAt(s, key, value)
	if !isMessage || e.Empty || e.Seq <= c.Messages().Head(s).Floor {
		return files.Carrier{}, nil
	}
	m := parseMessage(s, e.Value)
	return m.carrier(), m.links()
}
