package conversation

import (
	"bytes"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

func (m *message) carrier() files.Carrier { return files.Carrier{ID: m.ID, By: m.From} }

// holdFiles keeps the files of a new message.
func (s *Service) holdFiles(tx *timeline.Tx, sent stored, imported bool) {
	if bytes.Contains(sent.json, []byte(files.Path)) { // most messages need not be parsed
		m := sent.parse(tx)
		carrier := m.carrier()
		carrier.Imported = imported
		s.options.Files.Carry(tx, carrier, nil, files.Links(m.Attachments))
	}
}

// releaseFiles is for every way in which a message loses its content. It is safe to repeat.
func (s *Service) releaseFiles(tx *timeline.Tx, m *message) {
	s.options.Files.Carry(tx, m.carrier(), files.Links(m.Attachments), nil)
}

// exchangeFiles is for an edit, before which the message had other attachments.
func (s *Service) exchangeFiles(tx *timeline.Tx, m *message, before []api.Attachment) {
	s.options.Files.Carry(tx, m.carrier(), files.Links(before), files.Links(m.Attachments))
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
