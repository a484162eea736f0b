// Package timeline keeps durable, ordered logs of typed events, and carries each event to those who
// should have it, exactly once. It is the core that imserver's chat, feeds and notices are written on,
// and a program can use it without the server.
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
// A feature with rules of its own writes a [Command] instead. That changes timelines and records in one
// commit through a [Tx], and leaves further work to a [Fanout], a [Job] or a [Consumer].
//
// All declarations come before [DB.Start], from one goroutine. After it, everything may be used concurrently.
package timeline
