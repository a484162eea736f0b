package gateway_test

import (
	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/servertest"
)

var _ = addTour("calls", func(r *tour) {
	callee := must(client.New(r.server.URL, r.admin.Tokens(ben)).Connect(r.ctx, "now"))
	defer callee.Close()
	made := must(r.ann.CallStart(r.ctx, client.CallStartRequest{To: ben, Video: true, Device: "phone"}))
	r.want("ringing [turn:127.0.0.1]", made.State, made.IceServers[0].URLs)
	r.want("active", must(r.ben.CallAccept(r.ctx, client.CallAcceptRequest{ID: made.ID, Device: "laptop"})).State)
	ok(r.ann.CallSignal(r.ctx, client.CallSignalRequest{ID: made.ID, Device: "phone", Data: []byte(custom)}))
	var update client.Update
	for update.Call == nil {
		update = must(callee.Next(r.ctx))
	}
	r.want("laptop "+custom, update.Call.Device, string(update.Call.Data))
	r.want("completed", must(r.ben.CallEnd(r.ctx, client.CallEndRequest{ID: made.ID})).Reason)
	r.want("ended true", must(r.ann.CallGet(r.ctx, client.CallGetRequest{ID: made.ID})).State, must(r.ann.Message(r.ctx, made.Conv, 1)).System.Call.Video)
}, func(c *servertest.Config) {
	c.ICE = call.ICE{Servers: []string{"turn:127.0.0.1"}, TURNSecret: "secret"}
})
