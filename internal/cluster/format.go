package cluster

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
)

// Nodes of two stored formats never serve together. An upgrade leaves the new format's number among the
// members' records, for good. A node of an earlier format cannot read that, so it fails to join or stands
// down, and the others disregard the record that it goes on announcing.

// AnnounceFormat makes every node of an earlier format stand down.
func AnnounceFormat(ctx context.Context, r Registry) error {
	return r.Announce(ctx, fmt.Sprint("format-", timeline.Format), []byte(strconv.Itoa(timeline.Format)), 0)
}

// FormatAnnounced reports whether the store was upgraded to this format, and not made in it.
func FormatAnnounced(ctx context.Context, r Registry) (bool, error) {
	_, format, err := readMembers(ctx, r)
	return format == timeline.Format, err
}

// OlderNodes returns the IDs of the nodes of an earlier format that still serve.
func OlderNodes(ctx context.Context, r Registry) (ids []string, _ error) {
	members, format, err := readMembers(ctx, r)
	for _, m := range members {
		if m.isOlder() && format < timeline.Format {
			ids = append(ids, m.ID)
		}
	}
	return ids, err
}

// readMembers also returns the newest format that an upgrade has announced, if any.
func readMembers(ctx context.Context, r Registry) (members view, format int, _ error) {
	records, err := r.Announced(ctx)
	if err != nil {
		return nil, 0, err
	}
	for _, record := range records {
		if namesFormat(record) {
			announced, err := timeline.ParseFormat("the keyspace", string(record))
			if err != nil {
				return nil, 0, err
			}
			format = max(format, announced)
			continue
		}
		var m member
		if err := json.Unmarshal(record, &m); err != nil {
			return nil, 0, fmt.Errorf("read a node's record: %w", err)
		}
		members = append(members, m)
	}
	return members, format, nil
}

// namesFormat tells a format's record from a member's, which is a JSON object.
func namesFormat(record []byte) bool { return !bytes.HasPrefix(record, []byte("{")) }

func (m member) isOlder() bool { return m.Format < timeline.Format }

// withoutOlder drops the members that an upgrade has left behind.
func (n *Node) withoutOlder(members view) view {
	return slices.DeleteFunc(members, func(m member) bool {
		if m.isOlder() && !slices.Contains(n.reported, m.ID) {
			n.reported = append(n.reported, m.ID)
			n.Log.Warn("a node lacks the stored format, and can do nothing until it is upgraded",
				zap.String("node", m.ID), zap.String("address", m.Address))
		}
		return m.isOlder()
	})
}
