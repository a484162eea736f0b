package gateway_test

import "github.com/imserver/imserver/client"

var _ = addTour("keys", func(r *tour) {
	made := must(r.admin.KeyCreate(r.ctx, client.AdminKeyCreateRequest{Name: "prometheus", Role: "metrics"}))
	own := must(client.NewAdmin(r.server.URL, made.Key, client.WithHTTPClient(r.http)).Me(r.ctx, client.AdminMeRequest{}))
	r.want("prometheus 3", own.Name, len(own.Ops))
	r.want("metrics", must(r.admin.KeyList(r.ctx, client.AdminKeyListRequest{})).Items[0].Role)
	ok(r.admin.KeyDelete(r.ctx, client.AdminKeyDeleteRequest{Name: "prometheus"}))
})
