package membership

import (
	"slices"
	"testing"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

func newCommit(t *testing.T) func(func(*timeline.Tx)) {
	return storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))
}

// expectMembers requires that a conversation exists, is sound, and has these of ann, bob and cat as members.
func expectMembers(t *testing.T, s timeline.Source, c conv.Conv, members, roster []string, size int) {
	t.Helper()
	got := slices.DeleteFunc([]string{"ann", "bob", "cat"}, func(user string) bool { _, found := Find(s, c, user); return !found })
	if !Exists(s, c) || !slices.Equal(got, members) || !slices.Equal(Roster(s, c), roster) || Size(s, c) != size {
		t.Errorf("%s: exists %v, members %v, roster %v, size %d", c.Name, Exists(s, c), got, Roster(s, c), Size(s, c))
	}
	if found := StoreOf(c).Check(s, c); len(found) > 0 {
		t.Errorf("%s: check found %v", c.Name, found)
	}
	if user, isMember := UserAt(c, Key(c, "ann")); !isMember || user != "ann" {
		t.Errorf("%s: ann's key is taken for %q's", c.Name, user)
	}
}

func TestADirectChatHasTheUsersOfItsName(t *testing.T) {
	newCommit(t)(func(tx *timeline.Tx) {
		for peer, users := range map[string][]string{"bob": {"ann", "bob"}, "ann": {"ann"}} {
			c := conv.Between("ann", peer)
			if Exists(tx, c) {
				t.Errorf("%s exists without a message", c.Name)
			}
			c.Messages().Append(tx, conv.Stored{})
			expectMembers(t, tx, c, users, users, len(users))
		}
	})
}

func TestAThreadHasTheReadersOfItsParent(t *testing.T) {
	newCommit(t)(func(tx *timeline.Tx) {
		group, thread := conv.Keyed(conv.Group, "key"), conv.Numbered(conv.Thread, 1)
		Add(tx, group, []string{"ann", "bob"}, Member{})
		group.Messages().Append(tx, conv.Stored{})
		Add(tx, group, []string{"cat"}, Member{Hidden: 1})
		tx.Put(thread.ParentKey(), codec.Encode(conv.SeqRef{Conv: group.Name, Seq: 1}))
		StoreOf(thread).NoteWriter(tx, Actor{thread, "bob"}, []string{"cat"})
		expectMembers(t, tx, thread, []string{"ann", "bob"}, []string{"bob", "cat"}, 2)
		for c, want := range map[conv.Conv][]string{thread: {"bob"}, group: {"ann", "bob"}} {
			if got := StoreOf(c).Readers(tx, c, 1); !slices.Equal(got, want) {
				t.Errorf("the readers in %s are %v", c.Name, got)
			}
		}
	})
}

func TestMembersComeAndGo(t *testing.T) {
	for _, kind := range []conv.Kind{conv.Group, conv.Channel} {
		c, commit := conv.Keyed(kind, "key"), newCommit(t)
		expect := func(members, admins, successors []string) {
			t.Helper()
			commit(func(tx *timeline.Tx) {
				roster := members
				if kind == conv.Channel {
					roster = admins
				}
				expectMembers(t, tx, c, members, roster, len(members))
				if got := JoinableOf(c).Admins(tx, c); !slices.Equal(got, admins) || !slices.Equal(Successors(tx, c), successors) {
					t.Errorf("%s: admins %v, successors %v", c.Name, got, Successors(tx, c))
				}
			})
		}
		commit(func(tx *timeline.Tx) {
			timeline.PutJSON(tx, c.DetailsKey(), conv.Details{})
			tx.Put(conv.ChannelsIn(c.Owner.Slot()).Key(c.Name), nil)
			Add(tx, c, []string{"ann", "bob", "cat"}, Member{MutedUntil: 7})
			PutRole(tx, c, "cat", RoleAdmin)
		})
		expect([]string{"ann", "bob", "cat"}, []string{"cat"}, []string{"cat", "ann", "bob"})
		commit(func(tx *timeline.Tx) {
			Leave(tx, c, "cat")
			JoinableOf(c).Unlist(tx, c, []string{"cat"})
		})
		expect([]string{"ann", "bob"}, nil, []string{"ann", "bob"})
		commit(func(tx *timeline.Tx) {
			Add(tx, c, []string{"cat"}, Member{Read: 1})
			if m, _ := Find(tx, c, "cat"); m.MutedUntil != 7 || m.Role != RoleMember || ChannelList(c).Head(tx).Seq > 3 {
				t.Errorf("%s: cat came back as %+v", c.Name, m)
			}
		})
		expect([]string{"ann", "bob", "cat"}, nil, []string{"ann", "bob", "cat"})
	}
}
