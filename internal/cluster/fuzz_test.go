package cluster

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/imserver/imserver/timeline/codec"
)

// recording is a connection that has already received all that it will.
type recording struct {
	net.Conn
	received *bytes.Reader
}

func (r recording) Read(p []byte) (int, error)    { return r.received.Read(p) }
func (recording) SetReadDeadline(time.Time) error { return nil }

// rewrite reads frames, and returns them as this node would have sent them.
func rewrite(t *testing.T, frames []byte) []byte {
	w := newWire(recording{received: bytes.NewReader(frames)})
	_ = w.read(func(k kind, request uint64, body codec.Reader) { // it ends only by failing
		if _, err := decodeAnswer(k, body); err == nil && k != outputFrame {
			t.Errorf("a frame of kind %d was taken for a success", k)
		}
		w.send(k, request, body)
	})
	return w.queued
}

func FuzzWire(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02\x00\x00" + "\x00\x00\x00\x07\x05\x01\x01a\x01b\x09"))
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, frames []byte) {
		sent := rewrite(t, frames)
		if again := rewrite(t, sent); !bytes.Equal(again, sent) {
			t.Errorf("%q came back as %q", sent, again)
		}
	})
}
