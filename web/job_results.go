package web

import (
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
)

// Label is the job's state in a word or two. It is "done" only if nothing is left to wait for or to look at.
func (j jobView) Label() string {
	label, _ := j.verdict()
	return label
}

// Tone is the state whose colour the job takes.
func (j jobView) Tone() record.State {
	_, tone := j.verdict()
	return tone
}

func (j jobView) verdict() (label string, tone record.State) {
	r := j.Results
	switch {
	case j.CancelledBy != nil:
		return "cancelled", record.Filtered
	case j.Obstacle != "":
		return "waiting", record.Delayed
	case j.FinishedAt.IsZero():
		return "running", record.Queued
	case r.Errored > 0 && r.Errored == r.Queued:
		return "all failed", record.Errored
	case r.Errored > 0:
		return "some failed", record.Errored
	case r.Waiting() > 0:
		return "queued", record.Queued
	case j.Done == 0:
		return "nothing done", record.Filtered
	case r.Processed == 0 && r.Queued > 0:
		return "none processed", record.Filtered
	case r.Processed < r.Queued:
		return "partly processed", record.Delayed
	case j.Skipped > 0:
		return "some skipped", record.Delayed
	}
	return "done", record.Processed
}

// Missed is how many of the messages that were counted at the start a finished job has not found.
func (j jobView) Missed() int64 {
	if j.State() != "done" {
		return 0
	}
	expected := j.Expected.Count
	if j.Limit > 0 {
		expected = min(expected, j.Limit)
	}
	return max(0, expected-j.Done-j.Skipped)
}

// ResultsText says what has become of the messages that the job has queued. It is empty if there are none.
func (j jobView) ResultsText() string { return jobToJSON(j.Job).DescribeResults() }

// jobResultsToJSON returns nil for a job that has queued no message.
func jobResultsToJSON(r record.JobResults) *apitype.JobResults {
	if r.Queued == 0 {
		return nil
	}
	return &apitype.JobResults{
		Processed: r.Processed, Filtered: r.Filtered, Errored: r.Errored, Shelved: r.Shelved, Purged: r.Purged, Waiting: r.Waiting(),
	}
}
