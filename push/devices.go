package push

import (
	"cmp"
	"context"
	"slices"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const maxDevices = 20

// devices registers and removes devices. A device is in its user's slot and its token's holder in another, so a
// registration stores the one and then claims the other. A device counts only while both agree, and
// whichever of them is left over is cleared away by a fan-out.
type devices struct {
	db       *timeline.DB
	switches *switches
	store    *timeline.Command[registration, device]
	claim    *timeline.Command[claim, api.Empty]
	remove   *timeline.Command[deviceRef, api.Empty]
	// evict tells a user that their token is another's, and release tells a token that its device is gone.
	evict, release *timeline.Fanout
}

type registration struct {
	User   string `json:"user"`
	Device device `json:"device"`
	// Badge is what the app can be taken to show.
	Badge uint64 `json:"badge"`
}

type claim struct {
	Digest string `json:"digest"`
	Holder holder `json:"holder"`
}

type deviceRef struct {
	User   string `json:"user"`
	Device string `json:"device"`
}

func newDevices(db *timeline.DB) *devices {
	ds := &devices{db: db, switches: newSwitches(db)}
	ds.store = timeline.Define(db, "device.put", func(in *registration) timeline.Plan { return account.Plan(&in.User) }, ds.runStore)
	ds.claim = timeline.Define(db, "device.claim", func(in *claim) timeline.Plan { return timeline.Plan{Slot: tokenOwner(in.Digest).Slot()} }, ds.runClaim)
	ds.remove = timeline.Define(db, "device.remove", func(in *deviceRef) timeline.Plan { return account.Plan(&in.User) },
		func(tx *timeline.Tx, in *deviceRef) (api.Empty, error) {
			ds.drop(tx, in.User, func(d device) bool { return d.Name == in.Device })
			return api.Empty{}, nil
		})
	ds.evict = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "device.dispossess", Lane: timeline.Live, Owner: account.Owner,
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
			ds.end(tx, user, codec.Decode[holder](payload).Registration)
		},
	})
	ds.release = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "device.release", Lane: timeline.Live, Owner: tokenOwner,
		Land: func(tx *timeline.Tx, digest string, payload, _ []byte) {
			gone, now := codec.Decode[holder](payload), holderOf(tx, digest)
			if now.sameDevice(gone) && now.Registration <= gone.Registration {
				tx.Delete(holderKey(digest))
			}
		},
	})
	return ds
}

// register returns once the next message, on any node, would be pushed to the device.
func (ds *devices) register(ctx context.Context, user string, d device) (device, error) {
	badge, err := timeline.Read(ctx, ds.db, func(v *timeline.View) (uint64, error) { return conversation.TotalUnread(v, user), nil })
	if err != nil {
		return d, err
	}
	d, err = ds.store.Do(ctx, &registration{user, d, badge})
	if err != nil {
		return d, err
	}
	if _, err := ds.claim.Do(ctx, &claim{d.digest(), holder{user, d.Name, d.Registration}}); err != nil {
		return d, err
	}
	return d, ds.switches.turnOn(ctx, false)
}

func (ds *devices) runStore(tx *timeline.Tx, in *registration) (device, error) {
	if account.IsErased(tx, in.User) {
		return device{}, account.Erased(in.User)
	}
	a, _ := account.Get(tx, in.User)
	d := in.Device
	d.Registration, d.RevokedThrough = tx.NewID(account.Slot(in.User)), a.RevokedThrough
	digest := d.digest()
	ds.drop(tx, in.User, func(old device) bool {
		sameName, sameToken := old.Name == d.Name, old.digest() == digest
		return sameName != sameToken || old.revoked(tx, in.User)
	})
	all := slices.DeleteFunc(storedDevices(tx, in.User), func(old device) bool { return old.Name == d.Name })
	if len(all) >= maxDevices {
		return d, problem.Invalid.Errorf("a user may have at most %d devices: remove one first", maxDevices)
	}
	all = append(all, d)
	slices.SortFunc(all, func(a, b device) int { return cmp.Compare(a.Name, b.Name) })
	ds.put(tx, in.User, all)
	if tx.Get(queueKey(in.User, d.Name)) == nil {
		timeline.PutJSON(tx, queueKey(in.User, d.Name), queue{Badge: in.Badge})
	}
	return d, nil
}

func (ds *devices) runClaim(tx *timeline.Tx, in *claim) (api.Empty, error) {
	was := holderOf(tx, in.Digest)
	if was.sameDevice(in.Holder) && was.Registration > in.Holder.Registration {
		return api.Empty{}, nil
	}
	tx.Put(holderKey(in.Digest), codec.Encode(in.Holder))
	if was.User != "" && !was.sameDevice(in.Holder) {
		ds.evict.Send(tx, []string{was.User}, codec.Encode(was), nil)
	}
	return api.Empty{}, nil
}

// end drops a device, unless it has been registered again since.
func (ds *devices) end(tx *timeline.Tx, user string, registration timeline.ID) {
	ds.drop(tx, user, func(d device) bool { return d.Registration == registration })
}

// drop removes some of a user's devices, and all that is queued for them.
func (ds *devices) drop(tx *timeline.Tx, user string, unwanted func(device) bool) {
	all := storedDevices(tx, user)
	var kept []device
	for _, d := range all {
		if unwanted(d) {
			tx.Delete(queueKey(user, d.Name))
			ds.release.Send(tx, []string{d.digest()}, codec.Encode(holder{user, d.Name, d.Registration}), nil)
		} else {
			kept = append(kept, d)
		}
	}
	if len(kept) < len(all) {
		ds.put(tx, user, kept)
	}
}

func (ds *devices) put(tx *timeline.Tx, user string, all []device) {
	if len(all) == 0 {
		tx.Delete(devicesKey(user))
		ds.switches.count(tx, account.Slot(user), -1)
		return
	}
	if tx.Get(devicesKey(user)) == nil {
		ds.switches.count(tx, account.Slot(user), +1)
	}
	timeline.PutJSON(tx, devicesKey(user), all)
}
