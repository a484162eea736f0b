// Package clients holds the Go, JavaScript, Python, Dart and Kotlin clients to one set of scenarios.
//
// A scenario sees a client through its driver, a small program that is given a URL and a user, and takes
// its tokens from that URL's /token. The driver sends a message for each line "CONV TEXT" that it reads,
// without waiting for the last, and writes a line for each thing that its client tells it:
//
//	state connected     once
//	state ended CODE    the client has given up
//	message TEXT        from someone else
//	message reset
//	channel TEXT        from someone else
//	channel reset
//	outbox sent TEXT
//	outbox failed CODE
//
// Kotlin's driver is among the tests of sdk/kotlin, so that one run of its slow compiler makes both.
package clients
