package gateway_test

import (
	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

var _ = addTour("jobs", func(r *tour) {
	job := must(r.admin.TeamDelete(r.ctx, client.AdminTeamDeleteRequest{Team: "blue"}))
	testenv.Eventually(r.t, "the job to be listed", func() bool {
		jobs := must(r.admin.JobList(r.ctx, client.AdminJobListRequest{})).Items
		return len(jobs) == 1 && jobs[0].ID == job.ID
	})
})
