package gateway_test

import (
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/servertest"
)

var _ = addTour("filters", func(r *tour) {
	ctx := r.ctx
	must(r.admin.FilterPut(ctx, client.AdminFilterPutRequest{Name: "scams", Words: []string{"wire"}, Patterns: []string{`\d{16}`}, Action: "report"}))
	r.want("scams", must(r.admin.FilterList(ctx, client.AdminFilterListRequest{})).Items[0].Name)
	ok(r.admin.FilterDelete(ctx, client.AdminFilterDeleteRequest{Name: "scams"}))
	r.want("recall", must(r.admin.UserRecall(ctx, client.AdminUserRecallRequest{User: ben, Since: time.Now()})).Kind)
	ok(r.ben.UserErase(ctx, client.UserEraseRequest{}))
}, func(c *servertest.Config) { c.Control.SelfErasure = true })
