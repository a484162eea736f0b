package conversation

import (
	"reflect"
	"slices"
	"testing"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

func TestNewsIsPushedToMembersOrPulledByThem(t *testing.T) {
	for _, kind := range []conv.Kind{conv.Direct, conv.Group, conv.Thread, conv.Channel} {
		t.Run(string(kind), func(t *testing.T) {
			c := newTestChat(t, kind)
			d, both := deliveryOf(c.conv), []string{"ann", "bob"}
			want := struct {
				plain, mentioning, missed []string
				changes                   uint64
			}{plain: both, mentioning: both}
			if kind == conv.Channel {
				want.plain, want.mentioning, want.missed, want.changes = nil, []string{"bob"}, []string{"bob"}, 3
			}
			c.commit(func(tx *timeline.Tx) {
				before := c.conv.Changes().Head(tx).Seq
				plain := c.write(tx, "ann", content{Text: "a"}, 0)
				mentioning := c.write(tx, "ann", content{Text: "b", Mentions: []string{"bob"}}, 0)
				d.changed(c.Service, tx, c.conv, conv.WasChanged, c.stored(tx, plain))
				got := want
				got.plain, got.mentioning = slices.Sorted(slices.Values(d.audience(tx, c.conv, plain))), slices.Sorted(slices.Values(d.audience(tx, c.conv, mentioning)))
				got.missed, got.changes = d.missedByChanges(tx, c.conv, mentioning), c.conv.Changes().Head(tx).Seq-before
				if !reflect.DeepEqual(got, want) || d.isLarge(tx, c.conv) != (kind == conv.Channel) {
					t.Errorf("got %+v, want %+v", got, want)
				}
			})
			testenv.Eventually(t, "the conversation to be in bob's lists", func() (listed bool) {
				c.commit(func(tx *timeline.Tx) { listed = slices.Contains(chatlist.ConversationsOf(tx, "bob"), c.conv) })
				return listed
			})
		})
	}
}

func TestOnlyAGroupAnnouncesItsNewMembers(t *testing.T) {
	for kind, want := range map[conv.Kind]uint64{conv.Group: 1, conv.Channel: 0} {
		c := newTestChat(t, kind)
		c.commit(func(tx *timeline.Tx) {
			before := c.conv.Messages().Head(tx).Seq
			tx.Fail(c.join(tx, c.as("ann"), []string{"cat"}))
			if got := c.conv.Messages().Head(tx).Seq - before; got != want {
				t.Errorf("a %s made %d announcements", kind, got)
			}
		})
	}
}

func TestAConcealedMessageIsNotPushedAsACopy(t *testing.T) {
	for _, kind := range []conv.Kind{conv.Group, conv.Channel} {
		c := newTestChat(t, kind)
		c.commit(func(tx *timeline.Tx) {
			seq := c.write(tx, "ann", content{Text: "a"}, 0)
			mayHaveCopy := func() bool {
				if kind == conv.Channel {
					return !membership.ChannelStateOf(tx, c.conv).Stale.Test()(membership.HashOf("bob"))
				}
				preview, _ := freshPreview(tx, codec.Encode(conv.News{Conv: c.conv.Name, What: conv.WasSent, Seq: seq}))
				return preview != nil
			}
			before := mayHaveCopy()
			deliveryOf(c.conv).concealed(tx, c.as("bob"), seq)
			if !before || mayHaveCopy() {
				t.Errorf("in a %s bob may have a copy: %v before, %v after", kind, before, mayHaveCopy())
			}
		})
	}
}

func TestADeletionLeavesNoMemberAnything(t *testing.T) {
	for _, kind := range []conv.Kind{conv.Direct, conv.Group, conv.Channel} {
		t.Run(string(kind), func(t *testing.T) {
			c := newTestChat(t, kind)
			c.commit(func(tx *timeline.Tx) {
				seq := c.write(tx, "ann", content{Text: "a"}, 0)
				before := c.as("bob").MaySee(tx, seq)
				_, err := c.runDelete(tx, new(c.as(conv.Backend)))
				if after := c.as("bob").MaySee(tx, seq); !before || after || err != nil {
					t.Errorf("bob may see the message: %v before, %v after: %v", before, after, err)
				}
			})
			testenv.Eventually(t, "the messages and the members to go", func() (gone bool) {
				c.commit(func(tx *timeline.Tx) {
					head := c.conv.Messages().Head(tx)
					hasMembers := membership.Size(tx, c.conv) > 0 || tx.Get(membership.Key(c.conv, "bob")) != nil
					gone = head.Floor == head.Seq && hasMembers == (kind == conv.Direct)
				})
				return gone
			})
		})
	}
}
