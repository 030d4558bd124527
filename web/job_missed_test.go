package web

import (
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

func TestAFinishedJobCountsTheMessagesThatItDidNotFind(t *testing.T) {
	job := record.Job{Done: 1, JobRequest: record.JobRequest{Expected: record.ExpectedCount{Count: 2}}}
	whileRunning := viewJob(job).Missed()
	job.FinishedAt = time.Now()
	finished := viewJob(job).Missed()
	job.Limit = 1
	limited := viewJob(job).Missed()
	if whileRunning != 0 || finished != 1 || limited != 0 {
		t.Errorf("it has missed %d while it ran, %d at the end, and %d with a limit", whileRunning, finished, limited)
	}
}
