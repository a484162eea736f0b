package operations

import . "github.com/imserver/imserver/test/servertest"

// writeCalls marks the names of the two devices, which only their own users' exports show.
func (w *world) writeCalls() {
	device := w.piece("a calling device", "eve", "").mark()
	made := w.do("eve", "call.start", M{"to": "ben", "device": device, "client_id": device})
	call := w.target(M{"id": made.At("id").Str()})
	w.do("ben", "call.accept", call, M{"device": w.piece("an answering device", "ben", "").mark()})
	signal := w.piece("a signal", "eve", "")
	signal.gone = true // as soon as it is passed on
	w.do("eve", "call.signal", call, M{"device": device, "data": signal.custom()})
	w.do("ben", "call.end", call)
}
