package expiry

import (
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const day = 86400

var chat = conv.Between("ann", "bob")

// storeAsFormat2 stores n periods of three messages, with one that is kept for good after each. The first message
// of each period has been dropped.
func storeAsFormat2(tx *timeline.Tx, n uint64) (dropped timeline.Spans) {
	var periods codec.Writer
	for first := uint64(2); first < 4*n; first += 4 {
		periods = periods.Uint(first).Uint(first + 2).Uint(day).Uint(first)
		dropped = dropped.With(timeline.Span{First: first, Last: first})
	}
	for range 4*n + 1 {
		chat.Messages().Append(tx, conv.Stored{JSON: []byte("{}")})
	}
	chat.ChangeSettings(tx, func(set *conv.Settings) { set.Expiry.Periods = string(periods) })
	return dropped
}

func TestPeriodsOfFormat2MeanTheSameBeforeAndAfterTheyMove(t *testing.T) {
	storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))(func(tx *timeline.Tx) {
		dropped := storeAsFormat2(tx, 20)
		for _, inSettings := range []int{20, periodsInSettings} {
			if got := len(latestPeriods(chat.Settings(tx).Expiry)); got != inSettings {
				t.Errorf("the settings have %d periods, want %d", got, inSettings)
			}
			if !slices.Equal(Dropped(tx, chat), dropped) || !slices.Equal(Expired(tx, chat), dropped) {
				t.Errorf("with %d in the settings, %v are dropped and %v expired", inSettings, Dropped(tx, chat), Expired(tx, chat))
			}
			for seq := uint64(1); seq <= 81; seq++ {
				if p, _ := periodAt(tx, chat, seq); HasExpired(tx, chat, seq) != (seq%4 == 2) || (p.life(0) == day*time.Second) != (seq%4 != 1) {
					t.Errorf("with %d in the settings, message %d is in %+v", inSettings, seq, p)
				}
			}
			enterPeriod(tx, chat, 0, conv.NoSide, tx.Now())
		}
	})
}

func TestOlderSettingsBringBackNoMessageWhosePeriodIsGone(t *testing.T) {
	storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))(func(tx *timeline.Tx) {
		storeAsFormat2(tx, 6)
		enterPeriod(tx, chat, 0, conv.NoSide, tx.Now())
		older := tx.Get(chat.SettingsKey())
		noteDropped(tx, chat, timeline.Span{First: 1, Last: 20})
		tx.Put(chat.SettingsKey(), older)
		if !HasExpired(tx, chat, 3) || !Dropped(tx, chat).Has(20) || HasExpired(tx, chat, 21) {
			t.Errorf("%v are dropped", Dropped(tx, chat))
		}
	})
}

func TestASweepReadsNoMessageOfEachPeriodInTheWriter(t *testing.T) {
	const periods = 200
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	sweeper := NewSweeper(db, Hooks{})
	finish := timeline.Define(db, "finish", func(*timeline.Slice) timeline.Plan { return timeline.Plan{} },
		func(tx *timeline.Tx, turn *timeline.Slice) (struct{}, error) { return struct{}{}, turn.Commit(tx) })
	storetest.Start(t, db)(func(tx *timeline.Tx) {
		storeAsFormat2(tx, periods)
		enterPeriod(tx, chat, 0, conv.NoSide, tx.Now())
	})
	turn, err := sweeper.turn(t.Context(), sweep{Conv: chat})
	testenv.Must(t, err)
	meter := &timeline.Meter{Context: t.Context()}
	_, err = finish.Do(meter, &turn)
	testenv.Must(t, err)
	due, _ := timeline.Read(t.Context(), db, func(v *timeline.View) (time.Time, error) { return chat.Settings(v).Expiry.Due.Time(), nil })
	if meter.Work() > periods/4 || time.Until(due) < 23*time.Hour {
		t.Errorf("with %d of work it set the timer for %v", meter.Work(), due)
	}
}
