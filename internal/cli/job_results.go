package cli

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
)

// jobResultsTimeout is how long a command waits for the results of the messages that its job has queued.
const jobResultsTimeout = 3 * time.Second

// awaitResults keeps an ended job up to date until none of its messages waits, or [jobResultsTimeout] has passed.
func (j *job) awaitResults(ctx context.Context, api *client) {
	ctx, cancel := context.WithTimeout(ctx, jobResultsTimeout)
	defer cancel()
	for j.Results != nil && j.Results.Waiting > 0 {
		if !backoff.Sleep(ctx, jobPoll) {
			return
		}
		var latest job
		if err := api.get(ctx, "/jobs/"+url.PathEscape(j.ID), nil, &latest); err != nil {
			return // the job has ended, and its earlier results are still true
		}
		*j = latest
	}
}

// printResults says what has become of the messages that the job has queued.
func (j *job) printResults(w io.Writer, api *client) {
	if j.Results == nil {
		return
	}
	fmt.Fprintf(w, "Results: %s\n", j.DescribeResults())
	if j.Results.Waiting > 0 {
		fmt.Fprintf(w, "%s/jobs/%s shows later results.\n", api.base, printable(j.ID))
	}
}
