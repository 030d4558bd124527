package config

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/schedule"
)

const (
	maxBatchCount  = 10_000
	maxConcurrency = 1024
)

// Validate implements [devices.Validator].
func (q Queue) Validate() []devices.Problem {
	always := slices.IndexFunc(q.Throttle, func(t Throttle) bool { return t.Window == nil })
	problems := slices.Concat(
		requireRange(q.Concurrency, maxConcurrency, "concurrency"),
		require(q.EmptySleep > 0, "must be longer than 0", "empty_sleep"),
		require(q.HistoryMaxBytes > 0, "must be more than 0", "history_max_bytes"),
		require(always < 0 || always == len(q.Throttle)-1,
			"can never apply, since the rule before it has no window; put that one last", "throttle", strconv.Itoa(always+1)),
		q.checkDisplay(),
		q.checkAlerts(),
	)
	for _, name := range slices.Sorted(maps.Keys(q.Fields)) {
		problems = append(problems, checkName(name, "-_.", "fields", name)...)
	}
	return problems
}

// modeRules are the rules that depend on a queue's mode. They are skipped if the mode could not be decoded.
type modeRules struct{ queue *Queue }

func (r modeRules) Validate() []devices.Problem {
	q := r.queue
	problems := require(q.Batch.Linger == 0 || q.Mode == Batched, "linger applies only in batch mode; set mode: batch, or leave it out", "batch", "linger")
	if q.Mode != Synchronous {
		return problems
	}
	const nothingWaits = "nothing waits in a synchronous queue; leave it out, or use another mode"
	return slices.Concat(problems,
		require(q.OnError != OnErrorHold,
			"a synchronous queue returns a failure to its source, and so cannot hold; leave it out, or use another mode", "on_error"),
		require(q.Quota == Quota{}, nothingWaits, "quota"),
		require(q.ExpireAfter == 0, nothingWaits, "expire_after"),
		require(q.ExternalAccess == nil, "remote-send needs a queue that stores first; leave it out, or use another mode", "external_access"),
	)
}

// Validate implements [devices.Validator].
func (b Batch) Validate() []devices.Problem {
	return slices.Concat(
		requireRange(b.MaxCount, maxBatchCount, "max_count"),
		require(b.MaxBytes > 0, "must be more than 0", "max_bytes"),
	)
}

// Validate implements [devices.Validator].
func (q Quota) Validate() []devices.Problem {
	return require(q.Messages >= 0, "cannot be negative; for no cap, leave it out", "messages")
}

// SetDefaults implements [Defaulter].
func (d *Dedup) SetDefaults() { d.Window = 24 * time.Hour }

// Validate implements [devices.Validator].
func (w Window) Validate() (problems []devices.Problem) {
	start, err := schedule.Parse(w.Cron, "")
	if err != nil {
		problems = require(false, err.Error(), "cron")
	} else if start.IsInterval() {
		problems = require(false, `@every names no time of day for a window to open at; write five fields, as in "*/5 * * * *"`, "cron")
	}
	if _, err := schedule.LoadZone(w.Zone); err != nil {
		problems = append(problems, devices.Problem{Key: []string{"zone"}, Text: err.Error()})
	}
	return problems
}
