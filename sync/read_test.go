package sync

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func start(t *testing.T, log *zap.Logger) (*Service, func(func(*timeline.Tx))) {
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{Log: log})
	s := New(db, time.Hour)
	return s, storetest.Start(t, db)
}

func TestACursorAtAFloorThatIsBeingRaisedHasNotExpired(t *testing.T) {
	s, commit := start(t, zap.NewNop())
	var swept timeline.Position
	commit(func(tx *timeline.Tx) {
		line := s.timelines.Of("ann")
		line.Append(tx, event{name: "test"})
		swept = line.Newest(tx)
		line.Append(tx, event{name: "test"})
		tx.Delete(timeline.RawTimeline{Owner: line.Owner(), Name: events.Name}.EventKey(swept.Seq)) // as a read finds it that took the head before the sweep
	})
	for _, cursor := range []string{"", cursorsOf("ann").At(swept)} {
		at, err := timeline.Read(t.Context(), s.db, func(v *timeline.View) (timeline.Position, error) { return s.locate(v, "ann", cursor) })
		if err == nil || problem.CursorExpired.Is(err) {
			t.Errorf("cursor %q gave %+v, %v; want an error that is retried", cursor, at, err)
		}
	}
}

type host struct {
	ctx   context.Context
	ended chan error
}

func (host) Wake()                        {}
func (h host) Go(f func(context.Context)) { go f(h.ctx) }
func (h host) Expired(err error)          { h.ended <- err }

func TestAnEventFromALaterVersionIsRefusedAndLogged(t *testing.T) {
	watched, logs := observer.New(zap.WarnLevel)
	s, commit := start(t, zap.New(watched))
	commit(func(tx *timeline.Tx) { (&Type{Name: "poll.created"}).Append(tx, "ann", nil, nil) })

	_, err := s.poll(t.Context(), api.Caller{User: "ann"}, &pollRequest{})
	if told := problem.From(err); told.Code != problem.Unavailable || !strings.Contains(told.Message, "poll.created") {
		t.Errorf("a poll gave %v", err)
	}

	h := host{t.Context(), make(chan error, 1)}
	stream := s.NewStream("ann", h)
	_, err = stream.Seek(t.Context(), "")
	testenv.Must(t, err)
	stream.Start()
	stream.Take(nil)
	if err := <-h.ended; !errors.Is(err, problem.ErrNewerVersion) || logs.Len() != 1 {
		t.Errorf("the stream ended with %v, after %d lines of log", err, logs.Len())
	}
}

func TestAnIdleStreamStaysSmall(t *testing.T) {
	if size := reflect.TypeFor[Stream]().Size(); size > 128 {
		t.Errorf("every connection holds a stream of %d bytes", size)
	}
}
