package push

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// Rules returns what imserver check knows of push. Users' devices are the facts.
func (s *Service) Rules() check.Rules { return check.Rules{Reconcile: s.reconcile} }

func (s *Service) reconcile(src timeline.Source, key timeline.Key, value []byte) []check.Finding {
	owner := key.Partition.Owner()
	user, isUser := account.UserOf(owner)
	name, isQueue := strings.CutPrefix(key.Row, queuePrefix)
	digest, isToken := strings.CutPrefix(owner.Name(), tokenPrefix)
	remove := func(tx *timeline.Tx) { tx.Delete(key) }
	switch {
	case isUser && key == devicesKey(user) && usersIn(src, owner.Slot()) == 0:
		return checkCount(src, owner.Slot())
	case key == usersKey(owner.Slot()):
		return append(checkCount(src, owner.Slot()), s.checkSwitches(src)...)
	case isUser && isQueue && key == queueKey(user, name):
		if _, found := findDevice(src, user, name); !found {
			return check.Found(owner, remove, "%q has a queue of pushes for the device %q, which is gone", user, name)
		}
	case isToken:
		h := codec.Decode[holder](value)
		if d, _ := findDevice(src, h.User, h.Device); d.digest() != digest {
			return check.Found(owner, remove, "a push token is held by the device %q of %q, which does not have it", h.Device, h.User)
		}
	}
	return nil
}

func checkCount(s timeline.Source, slot timeline.Slot) []check.Finding {
	var keys []timeline.Key
	for row := range timeline.All(s, timeline.Range{Partition: account.Directory(slot), Limit: 512}) {
		keys = append(keys, devicesKey(row.Row))
	}
	s.Prefetch(keys...)
	var users int64
	for _, key := range keys {
		if s.Get(key) != nil {
			users++
		}
	}
	if users == usersIn(s, slot) {
		return nil
	}
	return check.Found(slotOwners[slot], func(tx *timeline.Tx) { putUsers(tx, slot, users) }, "slot %d miscounts its users with devices", slot)
}

// checkSwitches is for a store in which somebody has a device.
func (s *Service) checkSwitches(src timeline.Source) (found []check.Finding) {
	for _, shard := range firstSlots(s.devices.switches.db.Shards()) {
		if src.Get(switchKey(shard)) == nil {
			turnOn := func(tx *timeline.Tx) { _, _ = changeSwitch(tx, &switchChange{Shard: shard}) } // it fails only through tx
			found = append(found, check.Found(slotOwners[shard], turnOn, "push is off in shard %d, though there are devices", shard)...)
		}
	}
	return found
}
