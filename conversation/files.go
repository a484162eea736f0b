package conversation

import (
	"bytes"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/timeline"
)

func (m *message) carrier() files.Carrier { return files.Carrier{ID: m.ID, By: m.From} }

// filesPart keeps the uploads that a message's attachments link to, for as long as the message has them.
type filesPart struct{ partDefaults }

func (filesPart) added(s *Service, tx *timeline.Tx, _ conv, sent stored, imported bool) {
	if bytes.Contains(sent.json, []byte(files.Path)) { // most messages need not be parsed
		m := sent.parse(tx)
		carrier := m.carrier()
		carrier.Imported = imported
		s.options.Files.Carry(tx, carrier, nil, files.Links(m.Attachments))
	}
}

func (filesPart) erase(s *Service, tx *timeline.Tx, _ conv, m *message, _ ending) {
	s.options.Files.Carry(tx, m.carrier(), files.Links(m.Attachments), nil)
}

// putDetails is for every change that may give a group or a channel another avatar.
func (s *Service) putDetails(tx *timeline.Tx, c conv, d details, by files.Carrier) {
	by.AvatarOf = c.owner
	s.options.Files.Carry(tx, by, []string{c.details(tx).Avatar}, []string{d.Avatar})
	timeline.PutJSON(tx, c.detailsKey(), d)
}

// FindCarrier is a files.Finder. Who set a group's avatar is not stored, so it is nobody's use.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	owner := key.Partition.Owner()
	c, err := parseConv(owner.Name())
	if err != nil || c.owner != owner {
		return files.Carrier{}, nil
	}
	if key == c.detailsKey() {
		return files.Carrier{AvatarOf: owner}, []string{timeline.DecodeJSON[details](s, value).Avatar}
	}
	e, isMessage := messageKind.EventAt(s, key, value)
	if !isMessage || e.Empty || e.Seq <= c.messages().Head(s).Floor {
		return files.Carrier{}, nil
	}
	m := e.Value.parse(s)
	return m.carrier(), files.Links(m.Attachments)
}
