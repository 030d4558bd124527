package record

import "time"

// JobResults say what has become of the messages that a requeue, a copy or a move has queued.
type JobResults struct {
	// Queued counts all of those messages. The other fields count the ones that wait no longer.
	Queued                                int64
	Processed, Filtered, Errored, Shelved int64
	// Purged messages were deleted before their result was counted.
	Purged int64
}

// Waiting counts the messages that have no result yet.
func (r JobResults) Waiting() int64 {
	return r.Queued - r.Processed - r.Filtered - r.Errored - r.Shelved - r.Purged
}

// A Pace limits how often the messages of one job are attempted. The zero value is no limit.
type Pace struct {
	Job int64
	// Gap is the minimum time between two attempts.
	Gap time.Duration
}

// Pace returns the pace of the messages that the job queues.
func (j Job) Pace() Pace {
	if j.PerSecond == 0 {
		return Pace{}
	}
	return Pace{Job: j.ID, Gap: time.Duration(float64(time.Second) / j.PerSecond)}
}
