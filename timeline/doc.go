// Package timeline keeps durable, ordered logs of typed events, and carries each event to those who
// should have it, exactly once. It is the core that imserver's chat, feeds and notices are written on,
// and a program can use it without the server.
//
// # Timelines
//
// A program makes a [DB] on a store, declares its kinds of timeline, and starts it:
//
//	store, _ := pebble.Open(pebble.Options{Dir: "data"})
//	db := timeline.New(store, timeline.Options{})
//	chats := timeline.Declare(db, timeline.Kind[Message]{
//		Name:   "chat",
//		Author: func(e timeline.Event[Message]) string { return e.Value.From },
//	})
//	_ = db.Start(ctx)
//	_, _ = chats.Append(ctx, "lobby", "client-id-1", Message{From: "ann", Text: "hi"})
//
// [Timelines] then has all that most programs need: Append, Page, Watch, and [Merge]. A [Strategy] such as
// [Push] says where else an event goes.
//
// All declarations come before [DB.Start], from one goroutine. After it, everything may be used concurrently.
//
// # Rules of your own
//
// All that is stored is rows, each named by a [Key] of some [Owner]. An owner is in one [Slot], and one writer
// commits for each shard of slots. A [Command] runs in that writer, and changes records and [Timeline] values
// in one commit through a [Tx]. [Read] gives a [View] of what is committed, and code that serves both takes a
// [Source]. A command leaves what lies beyond its slot to one of these:
//
//   - a [Fanout] lands a payload once in each of some other owners;
//   - a [Job] does work that needs reads or the outside world, and a [Throttle] only the latest of it;
//   - a [Consumer] follows a log from a checkpoint.
//
// A [Pass] walks the whole store, a [Tail] follows a timeline live, and [Paginate] reads one in pages.
//
// # For a host
//
// The remaining names are for a host such as the server, and may change with any release:
//
//   - A storage package implements [Store] and [Journal], and an archive [Tier].
//   - A cluster calls [DB.Lead] in place of Start, carries each [Call] with a [Forwarder], and uses [DB.Pause]
//     to change the [Sharding].
//   - Work on timelines of any kind sees them as they are stored: [RawTimeline], [RawEvent] and [RawKind].
//   - A tool that has a stopped store to itself uses [DB.Hold], [DB.Drain], [DB.Do] and [PendingJob].
package timeline
