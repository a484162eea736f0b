package files

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// Each user has a list of their files' sizes, and its total. A file's record commits with the duty to
// update that, quota or none. Under a quota, an upload is also listed before it is kept, so that uploads
// side by side cannot pass it together.

// reservationLife is long enough for any upload to have been kept or given up.
const reservationLife = 10 * time.Minute

func sizesOf(user string) timeline.Partition { return account.Owner(user).Part("file-sizes") }

func usedKey(user string) timeline.Key { return account.Owner(user).Key("file-bytes") }

func usedBy(s timeline.Source, user string) int64 { return codec.Decode[int64](s.Get(usedKey(user))) }

func setUsed(tx *timeline.Tx, user string, bytes int64) {
	if bytes > 0 {
		tx.Put(usedKey(user), codec.Encode(bytes))
	} else {
		tx.Delete(usedKey(user))
	}
}

// charge sets what one file counts for. It is safe to repeat.
type charge struct {
	User string `json:"user"`
	File string `json:"file"`
	Size int64  `json:"size"`
	// Quota is what the total may come to, if the charge can be refused.
	Quota int64 `json:"quota,omitzero"`
}

func (c *charge) plan() timeline.Plan {
	return timeline.Plan{Slot: account.Slot(c.User), Frees: c.Size == 0}
}

func (c *charge) apply(tx *timeline.Tx) {
	key := sizesOf(c.User).Key(c.File)
	was := codec.Decode[int64](tx.Get(key))
	if was == c.Size {
		return
	}
	setUsed(tx, c.User, usedBy(tx, c.User)-was+c.Size)
	if c.Size > 0 {
		tx.Put(key, codec.Encode(c.Size))
	} else {
		tx.Delete(key)
	}
}

type quotas struct {
	db      *timeline.DB
	limit   int64 // 0 for none
	charges *timeline.Fanout
	charge  *timeline.Command[charge, api.Empty]
	confirm *timeline.Job[charge]
}

func newQuotas(db *timeline.DB, limit int64) *quotas {
	q := &quotas{db: db, limit: limit}
	q.charges = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "file.charge", Lane: timeline.Feed, Owner: account.Owner,
		Land: func(tx *timeline.Tx, _ string, payload, _ []byte) { new(codec.Decode[charge](payload)).apply(tx) },
	})
	q.charge = timeline.Define(db, "file.charge", (*charge).plan, q.runCharge)
	q.confirm = timeline.NewJob(db, "file.confirm", timeline.Bulk, q.refundUnlessKept)
	return q
}

func (q *quotas) send(tx *timeline.Tx, file record, size int64) {
	if file.Counted {
		q.charges.Send(tx, []string{file.Uploader}, codec.Encode(charge{User: file.Uploader, File: file.ID, Size: size}), nil)
	}
}

func checkQuota(s timeline.Source, user string, size, quota int64) error {
	if used := usedBy(s, user); used+size > quota {
		return problem.TooLarge.Errorf("a user's files may come to %d bytes, and yours have %d; delete some first", quota, used)
	}
	return nil
}

// limitOf returns the quota that a caller's upload is held to, or 0 for none.
func (q *quotas) limitOf(c api.Caller) int64 {
	if c.Admin {
		return 0
	}
	return q.limit
}

// admit refuses, before its body is read, an upload that cannot fit. An unknown size is negative.
func (q *quotas) admit(ctx context.Context, user string, size, quota int64) error {
	if quota == 0 {
		return nil
	}
	_, err := timeline.Read(ctx, q.db, func(v *timeline.View) (api.Empty, error) {
		return api.Empty{}, checkQuota(v, user, max(size, 1), quota)
	})
	return err
}

func (q *quotas) reserve(ctx context.Context, file record, quota int64) error {
	if quota == 0 {
		return nil
	}
	_, err := q.charge.Do(ctx, &charge{file.Uploader, file.ID, file.Size, quota})
	return err
}

// hastenRefund frees a file's bytes before its deletion is answered. If that fails, a fan-out or a job does it later.
func (q *quotas) hastenRefund(ctx context.Context, user, id string) {
	if q.limit > 0 {
		_, _ = q.charge.Do(ctx, &charge{User: user, File: id})
	}
}

func (q *quotas) runCharge(tx *timeline.Tx, c *charge) (api.Empty, error) {
	if c.Quota > 0 {
		if err := checkQuota(tx, c.User, c.Size, c.Quota); err != nil {
			return api.Empty{}, err
		}
		q.confirm.StartAt(tx, account.Slot(c.User), charge{User: c.User, File: c.File}, tx.Now().Add(reservationLife))
	}
	c.apply(tx)
	return api.Empty{}, nil
}

func (q *quotas) refundUnlessKept(ctx context.Context, refund charge) (timeline.Slice, error) {
	found, err := q.db.Get(ctx, recordKey(refund.File))
	if err != nil || found[0] != nil {
		return timeline.Slice{}, err
	}
	return timeline.Slice{Commit: func(tx *timeline.Tx) error { refund.apply(tx); return nil }}, nil
}
