package main

import (
	"io"
	"time"
)

const progressEvery = 2 * time.Second

// progressLine tells standard error how far a long command has got. One goroutine may use it at a time.
type progressLine struct {
	console console
	last    time.Time
}

func newProgress(c console) *progressLine { return &progressLine{c, time.Now()} }

func (p *progressLine) report(format string, args ...any) {
	if time.Since(p.last) >= progressEvery {
		p.last = time.Now()
		p.console.notef(format+"\n", args...)
	}
}

// metered reports how much has been read.
type metered struct {
	io.Reader
	progress *progressLine
	bytes    int64
}

func (m *metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.bytes += int64(n)
	m.progress.report("%d MiB so far", m.bytes>>20)
	return n, err
}
