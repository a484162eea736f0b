package conversation

import (
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// pending is the role of one who has asked to join, and has no access.
	pending     = "pending"
	maxRequests = 10_000
)

// requests has an empty row for each user who has asked to join.
func (c conv) requests() timeline.Partition { return c.owner.Part("requests") }

func (c conv) hasAsked(s timeline.Source, user string) bool {
	return c.settings(s).Requests > 0 && s.Get(c.requests().Key(user)) != nil
}

func (s *Service) ask(tx *timeline.Tx, who actor) error {
	c := who.Conv
	switch {
	case c.hasAsked(tx, who.User):
		return nil
	case c.settings(tx).Requests >= maxRequests:
		return problem.Invalid.Errorf("%d requests to join are already waiting, the most that there may be", maxRequests)
	}
	tx.Put(c.requests().Key(who.User), nil)
	c.changeSettings(tx, func(set *settings) { set.Requests++ })
	s.noteStranger(tx, c, who.User)
	s.tell(tx, c, c.joinable().admins(tx, c), news{what: wasRequested, user: who.User}, nil)
	return nil
}

// dropRequest reports whether there was one.
func (c conv) dropRequest(tx *timeline.Tx, user string) bool {
	if !c.hasAsked(tx, user) {
		return false
	}
	tx.Delete(c.requests().Key(user))
	c.changeSettings(tx, func(set *settings) { set.Requests-- })
	return true
}
