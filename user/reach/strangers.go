package reach

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// MaxStrangerLimit keeps the row that counts a user's strangers small.
const MaxStrangerLimit = 10_000

const day = 24 * time.Hour

// Strangers applies Rules.StrangerLimit. Each user's count is one row in their own slot, so one writer decides
// for every node. A stranger is counted before the write that reaches them, and once a day however often.
type Strangers struct {
	limit int
	db    *timeline.DB
	count *timeline.Command[approach, *problem.Error]
}

// approach is a user's reaching out to some strangers.
type approach struct {
	From string   `json:"from"`
	To   []string `json:"to"`
}

// tally is whom a user has approached on one UTC day. It holds hashes, sorted, so that a stranger's erasure
// leaves no ID behind in it.
type tally struct {
	Day       time.Time `json:"day"`
	Strangers []uint64  `json:"strangers"`
}

func tallyKey(user string) timeline.Key { return account.Owner(user).Lookup("strangers") }

// NewStrangers defines the command that counts.
func NewStrangers(db *timeline.DB, rules Rules) *Strangers {
	st := &Strangers{limit: rules.StrangerLimit, db: db}
	st.count = timeline.Define(db, "strangers.count", func(in *approach) timeline.Plan { return account.Plan(&in.From) },
		func(tx *timeline.Tx, in *approach) (*problem.Error, error) {
			next, grew, refusal := st.tallyAfter(tx, in, tx.Now())
			if grew && !account.IsErased(tx, in.From) {
				timeline.PutJSON(tx, tallyKey(in.From), next)
			}
			return refusal, nil
		})
	return st
}

// Count adds the strangers among some users to the sender's count, or returns the refusal and counts none of them.
// reached is asked only while there is a limit. It returns those whom the write would reach: nobody for a resend.
func (st *Strangers) Count(ctx context.Context, from string, reached func(timeline.Source) []string) (refusal *problem.Error, _ error) {
	if st.limit == 0 {
		return nil, nil
	}
	in := &approach{From: from}
	grew, err := timeline.Read(ctx, st.db, func(v *timeline.View) (grew bool, _ error) {
		in.To = timeline.Filter(v, reached(v), func(user string) bool { return !CountsAsContact(v, user, from) })
		_, grew, refusal = st.tallyAfter(v, in, time.Now())
		return grew, nil
	})
	if err != nil || !grew {
		return refusal, err
	}
	return st.count.Do(ctx, in)
}

// tallyAfter returns the sender's tally with an approach added, and whether there is more of it to store.
func (st *Strangers) tallyAfter(s timeline.Source, in *approach, now time.Time) (t tally, grew bool, refusal *problem.Error) {
	t, _ = timeline.GetJSON[tally](s, tallyKey(in.From))
	if today := now.UTC().Truncate(day); today.After(t.Day) {
		t = tally{Day: today}
	}
	before := len(t.Strangers)
	for _, user := range in.To {
		hash := xxhash.Sum64String(in.From + "\x00" + user)
		if at, counted := slices.BinarySearch(t.Strangers, hash); !counted {
			t.Strangers = slices.Insert(t.Strangers, at, hash)
		}
	}
	if grew = len(t.Strangers) > before; !grew || len(t.Strangers) <= st.limit {
		return t, grew, nil
	}
	return t, false, &problem.Error{
		Code: problem.RateLimited, RetryAfterMS: t.Day.Add(day).Sub(now).Milliseconds() + 1,
		Message: fmt.Sprintf("a user may write to %d strangers in a day, or put them in groups, and you have reached %d", st.limit, before),
	}
}

// Personal returns what is kept of a user's count.
func (st *Strangers) Personal() personal.Part {
	return personal.Part{
		Name:  "strangers",
		Clear: func(tx *timeline.Tx, user string) { tx.Delete(tallyKey(user)) },
		Export: func(ctx context.Context, user string, write personal.Writer) error {
			return personal.Read(ctx, st.db, func(s timeline.Source) error {
				if t, found := timeline.GetJSON[tally](s, tallyKey(user)); found {
					return write("strangers", map[string]any{"day": t.Day.Format(time.DateOnly), "count": len(t.Strangers)})
				}
				return nil
			})
		},
	}
}
