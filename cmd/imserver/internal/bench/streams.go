package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/client"
)

// Streams has bots stream answers, each to a connected user of its own, beside the bystanders.
type Streams struct {
	Bystanders
	Answers  int
	Parts    int // a second, of each answer
	Duration time.Duration
}

const partLength = 6

func (b Streams) check() error {
	err := errors.Join(b.Bystanders.check(), positive("streams", b.Answers), within("parts", b.Parts, 1, 1000), positive("duration", b.Duration))
	if err == nil && b.partsEach()*partLength > maxText {
		return fmt.Errorf("--parts and --duration make more than the %d parts that fit in a message", maxText/partLength)
	}
	return err
}

func (b Streams) partsEach() int { return max(1, int(b.Duration.Seconds()*float64(b.Parts))) }

func partText(part int) string { return fmt.Sprintf("%*d", partLength, part) }

// An answer is one streamed message, between a room's two members.
type answer struct {
	*room
	heard atomic.Int64 // parts pushed to the reader
	final chan string  // the text with which the reader was told of the end
}

func (b Streams) run(ctx context.Context, r *runner) error {
	answers := make([]*answer, b.Answers)
	for i := range answers {
		answers[i] = &answer{room: r.pairOf(fmt.Sprint(r.report.Users, "bot-", i), fmt.Sprint(r.report.Users, "reader-", i)), final: make(chan string, 1)}
		defer answers[i].disconnect()
	}
	if err := each(ctx, b.Answers, setupWorkers, func(ctx context.Context, i int) error { return answers[i].connectBoth(ctx) }); err != nil {
		return err
	}
	by, err := b.open(ctx, r)
	defer by.disconnect()
	if err != nil {
		return err
	}
	var parts meter
	began, interval := time.Now(), time.Second/time.Duration(b.Parts)
	err = by.during(ctx, "streams", func() error {
		return each(ctx, b.Answers, b.Answers, func(ctx context.Context, i int) error {
			return answers[i].stream(ctx, b.partsEach(), began.Add(interval*time.Duration(i)/time.Duration(b.Answers)), interval, &parts)
		})
	})
	if err != nil {
		return err
	}
	var heard int64
	for _, a := range answers {
		heard += a.heard.Load()
	}
	r.note("parts_per_second", float64(parts.count.Load())/time.Since(began).Seconds())
	r.note("part_p50_ms", parts.times.latency().P50)
	r.note("share_of_parts_pushed", float64(heard)/float64(parts.count.Load()))
	return nil
}

func (a *answer) connectBoth(ctx context.Context) error {
	if err := a.connectWith(ctx, a.members[0], func(client.Update) {}); err != nil {
		return err
	}
	return a.connectWith(ctx, a.members[1], a.read)
}

func (a *answer) read(update client.Update) {
	if update.Part != nil {
		a.heard.Add(1)
		if update.Part.Text != partText(update.Part.Part) {
			a.r.fault(faultWrong, "part %d in %s came as %q", update.Part.Part, a.conv, update.Part.Text)
		}
	}
	for _, event := range update.Events {
		if event.Type != "message.updated" {
			continue
		}
		select {
		case a.final <- event.Message.Text:
		default:
			a.r.fault(faultRepeated, "the end of the stream in %s was told again", a.conv)
		}
	}
}

// stream sends each part when it is due, or once the one before is durable, and waits until the reader has the whole.
func (a *answer) stream(ctx context.Context, parts int, due time.Time, interval time.Duration, m *meter) error {
	bot := a.members[0].conn
	message, err := bot.Send(ctx, client.Draft{Conv: a.conv, Streaming: true})
	if err != nil {
		return err
	}
	var whole strings.Builder
	for part := 1; part <= parts; part++ {
		due = due.Add(interval)
		if err := sleep(ctx, time.Until(due)); err != nil {
			return err
		}
		text := partText(part)
		whole.WriteString(text)
		if _, err := bot.Append(ctx, client.Part{Conv: a.conv, Seq: message.Seq, Part: part, Text: text, Done: part == parts}); err != nil {
			return err
		}
		m.finished(due)
	}
	select {
	case text := <-a.final:
		if text != whole.String() {
			a.r.fault(faultWrong, "the stream in %s ended with %d bytes that are not the %d sent", a.conv, len(text), whole.Len())
		}
	case <-time.After(a.r.Patience):
		a.r.fault(faultLost, "the end of the stream in %s was not told within %v", a.conv, a.r.Patience)
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
