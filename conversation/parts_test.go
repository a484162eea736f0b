package conversation

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// partSample is a message of ann's that has one part.
type partSample struct {
	said content
	// give adds the part to the message, if sending it has not.
	give func(c *testChat, tx *timeline.Tx, seq uint64) error
	// hasRows reports whether the store has the part's own rows of the message.
	hasRows func(c *testChat, s timeline.Source, m *message) bool

	isBobs, outlivesRecall, outlivesExpiry bool
}

var partSamples = map[reflect.Type]partSample{
	// Its rows are the files feature's, and TestGoneIsGone follows them.
	reflect.TypeFor[filesPart](): {said: content{Attachments: []api.Attachment{{URL: "https://example.com/a"}}}},
	reflect.TypeFor[streamPart](): {
		said: content{Streaming: true},
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			target := messageCommand{c.as("ann"), seq, granted}
			_, rowErr := c.streams.runAppend(tx, &appendCommand{messageCommand: target, partFields: partFields{1, strings.Repeat("b", fullTail)}})
			_, tailErr := c.streams.runAppend(tx, &appendCommand{messageCommand: target, partFields: partFields{2, "b"}})
			return errors.Join(rowErr, tailErr)
		},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool {
			return s.Get(chunkKey(c.conv, m.Seq, 1)) != nil || streamStateOf(s, c.conv, m.Seq).tail != ""
		},
	},
	reflect.TypeFor[mentionsPart](): {
		said:    content{Text: "a", Mentions: []string{"bob"}},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool { return c.conv.MentionsOf("bob").Has(s, m.Seq) },
	},
	reflect.TypeFor[mentionAllPart](): {
		said: content{Text: "a"},
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			m := parseMessage(tx, c.stored(tx, seq))
			m.MentionAll = true
			c.addParts(tx, c.conv, replaceMessage(tx, c.conv, m), false)
			return nil
		},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool { return c.conv.MentionsOfAll().Has(s, m.Seq) },
	},
	reflect.TypeFor[mediaPart](): {
		said:    content{Text: "https://example.com"},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool { return c.conv.Having("link").Has(s, m.Seq) },
	},
	reflect.TypeFor[pinPart](): {
		said: content{Text: "a"},
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			_, err := c.runPin(tx, &pinCommand{messageCommand{c.as("ann"), seq, granted}, true})
			return err
		},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool {
			return slices.Contains(pinnedSeqs(s, c.conv), m.Seq)
		},
	},
	reflect.TypeFor[threadPart](): {
		said: content{Text: "a"}, outlivesRecall: true, outlivesExpiry: true,
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			c.write(tx, "bob", content{Text: "reply"}, seq)
			return nil
		},
		hasRows: func(_ *testChat, s timeline.Source, m *message) bool { return s.Get(m.Thread.Conv.ParentKey()) != nil },
	},
	reflect.TypeFor[previewsPart](): {
		said: content{Text: "http://a.test"},
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			c.writePreviews(tx, conv.MessageRef{Conv: c.conv, Seq: seq}, preview.Fields{Previews: []preview.Preview{{URL: "http://a.test"}}})
			return nil
		},
	},
	reflect.TypeFor[pollPart](): {
		said: content{Text: "a"}, isBobs: true,
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			m := parseMessage(tx, c.stored(tx, seq))
			pollPart{}.take(sentParts{Poll: &newPoll{Options: []string{"a", "b"}}}, m)
			replaceMessage(tx, c.conv, m)
			_, err := c.runVote(tx, &voteCommand{messageCommand{c.as("bob"), seq, granted}, []int{1}})
			return err
		},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool {
			return s.Get(voteKey(c.as("bob"), m.Seq)) != nil
		},
	},
	reflect.TypeFor[reactionsPart](): {
		said: content{Text: "a"}, isBobs: true, outlivesRecall: true,
		give: func(c *testChat, tx *timeline.Tx, seq uint64) error {
			_, err := c.runReact(tx, &reactCommand{messageCommand{c.as("bob"), seq, granted}, "x", true})
			return err
		},
		hasRows: func(c *testChat, s timeline.Source, m *message) bool {
			return s.Get(reactionsKey(c.conv, m.Seq, "bob")) != nil
		},
	},
}

// eachPart runs a test for each part in each kind of conversation that can have them all.
func eachPart(t *testing.T, test func(t *testing.T, c *testChat, part messagePart, sample partSample, m *message)) {
	for _, part := range allParts {
		sample, found := partSamples[reflect.TypeOf(part)]
		if !found {
			t.Fatalf("partSamples lacks %T", part)
		}
		for _, kind := range []conv.Kind{conv.Direct, conv.Group, conv.Channel} {
			t.Run(reflect.TypeOf(part).Name()+"/"+string(kind), func(t *testing.T) {
				c := newTestChat(t, kind)
				var m *message
				c.commit(func(tx *timeline.Tx) {
					seq := c.write(tx, "ann", sample.said, 0)
					if sample.give != nil {
						tx.Fail(sample.give(c, tx, seq))
					}
					m = parseMessage(tx, c.stored(tx, seq))
				})
				test(t, c, part, sample, m)
			})
		}
	}
}

func TestAPartSaysWhenItChangesTheView(t *testing.T) {
	eachPart(t, func(t *testing.T, c *testChat, part messagePart, _ partSample, m *message) {
		c.commit(func(tx *timeline.Tx) {
			stored := c.stored(tx, m.Seq)
			differs := !bytes.Equal(render(tx, stored, c.conv, "bob"), stored.JSON)
			if part.changesView(stored) != differs || isShownAsStored(stored) == differs {
				t.Errorf("changesView is %v of %s", part.changesView(stored), stored.JSON)
			}
		})
	})
}

func TestAPartExportsAndErasesWhatItHoldsOfAUser(t *testing.T) {
	eachPart(t, func(t *testing.T, c *testChat, part messagePart, sample partSample, m *message) {
		expect := func(holds bool) {
			c.commit(func(tx *timeline.Tx) {
				stored := c.stored(tx, m.Seq)
				if part.holdsUser(tx, c.as("bob"), stored) != holds || (part.export(tx, c.as("bob"), stored) != nil) != holds {
					t.Errorf("holdsUser and export must both say %v of %s", holds, stored.JSON)
				}
				if found := slices.Concat(part.check(tx, c.conv, stored), part.checkConversation(tx, c.conv)); len(found) > 0 {
					t.Errorf("check found %v", found)
				}
			})
		}
		expect(sample.isBobs)
		c.commit(func(tx *timeline.Tx) { c.eraseFromMessage(tx, c.as("bob"), c.conv.Messages().Event(tx, m.Seq)) })
		expect(false)
	})
}

func TestAPartEndsWithItsMessage(t *testing.T) {
	for name, why := range map[string]ending{"recall": byRecall, "expiry": byExpiry, "deletion": byDeletion} {
		t.Run(name, func(t *testing.T) {
			eachPart(t, func(t *testing.T, c *testChat, _ messagePart, sample partSample, m *message) {
				hasRows := func() (has bool) {
					c.commit(func(tx *timeline.Tx) { has = sample.hasRows(c, tx, m) })
					return has
				}
				if sample.hasRows != nil && !hasRows() {
					t.Fatal("the sample has no rows")
				}
				c.commit(func(tx *timeline.Tx) {
					ended := parseMessage(tx, c.stored(tx, m.Seq))
					c.endMessage(tx, c.conv, ended, why)
					if ended.Thread = nil; !reflect.ValueOf(ended.parts).IsZero() {
						t.Errorf("the message keeps %+v", ended.parts)
					}
				})
				if stays := why == byRecall && sample.outlivesRecall || why == byExpiry && sample.outlivesExpiry; sample.hasRows != nil {
					testenv.Eventually(t, "the rows to go, or to stay if they should", func() bool { return hasRows() == stays })
				}
			})
		})
	}
}

func TestASetOfSeqsIsListedFromTheTopAcrossItsRows(t *testing.T) {
	c := newTestChat(t, conv.Direct)
	set := c.conv.Having("link")
	c.commit(func(tx *timeline.Tx) {
		for _, seq := range []uint64{1, 4095, 4096, 9000, 1_000_000} {
			set.Put(tx, seq, true)
		}
	})
	c.commit(func(tx *timeline.Tx) {
		for within, want := range map[timeline.Span][]uint64{
			{First: 1, Last: 1 << 62}: {1_000_000, 9000}, {First: 1, Last: 8999}: {4096, 4095}, {First: 2, Last: 4095}: {4095}, {First: 1, Last: 0}: nil,
		} {
			if got := set.Last(tx, within, 2); !slices.Equal(got, want) {
				t.Errorf("%v: got %v, want %v", within, got, want)
			}
		}
	})
}
