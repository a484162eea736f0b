package notice

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file is how push follows notices and reads them.

type observer struct {
	reads func(user string) timeline.Key
	land  func(tx *timeline.Tx, user string, seq uint64)
}

// ObservePushed has land called, in the commit that adds it to a user's list, for each notice whose broadcast
// has push set. reads names a row that land is sure to read. It is called once, before the DB starts.
func (s *Service) ObservePushed(reads func(user string) timeline.Key, land func(tx *timeline.Tx, user string, seq uint64)) {
	s.lists.observer = &observer{reads, land}
}

// Summary is what an alert needs of a notice.
type Summary struct {
	ID          timeline.ID
	Title, Text string
	ExpiresAt   api.Time
}

// Unread returns the notice at seq in a user's list, unless it is read, withdrawn or expired.
func Unread(s timeline.Source, user string, seq uint64) (Summary, bool) {
	marks, _ := currentMarks(s, user)
	n, visible := getNotice(s, noticesOf(user).Event(s, seq).Value, marks.has(seq))
	return Summary{n.ID, n.Title, n.Text, n.ExpiresAt}, visible && !n.Read
}
