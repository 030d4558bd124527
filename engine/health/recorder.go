package health

import (
	"sync"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

// maxCauseBytes limits the cause of a failure as it is stored.
const maxCauseBytes = 2000

// A Recorder collects one device's results on this node until the [Reporter] stores them.
// All versions of a device share one.
type Recorder struct {
	mu sync.Mutex
	// total counts since the node started, and reported is what total was at the last report.
	total, reported telemetry.DeviceCounts
	// recent has the times and the streaks since the last report. Its counts are not used.
	recent telemetry.DeviceResults
	// fault is the device's own statement that it cannot work. reportedFault is the one in the last report.
	fault, reportedFault Fault
	// reportedAt is the time of the last report.
	reportedAt time.Time
	// worked says that the device has been without a fault since the last report.
	worked bool
	// settled is the argument of the last call of NoteSettled.
	settled   int64
	abandoned abandonedCalls
}

// Counts returns the device's results since this node started.
func (r *Recorder) Counts() telemetry.DeviceCounts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.total
}

// AddResult records a processor's result. The result's reason is stored as the cause of a failure.
// It reports false if the result says nothing about the device's health.
func (r *Recorder) AddResult(result devices.Result, effect stage.Effect) (affectsHealth bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	waitsInDoubt := result.Doubtful && !effect.Errored
	r.count(result.Outcome, waitsInDoubt)
	affectsHealth = !effect.NodeFault
	if effect.Abandoned {
		affectsHealth = r.abandoned.add(effect.Began, now)
	}
	if !affectsHealth {
		return false
	}
	if result.Outcome == devices.Cancelled || result.Doubtful {
		r.extend(telemetry.Outages, now, cursor.ParseID(effect.Message), result.Reason, waitsInDoubt)
	} else {
		r.noteAnswer(now)
		r.clearFault()
	}
	if effect.Errored {
		r.extend(telemetry.Errors, now, cursor.ParseID(effect.Message), result.Reason, false)
	} else if result.Outcome != devices.Failed && result.Outcome != devices.Cancelled {
		r.notePass(now)
	}
	return true
}

// AddVerdict records what became of a source's message.
func (r *Recorder) AddVerdict(v devices.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if v.Err == nil {
		r.notePass(time.Now())
	}
	if v.Err == nil && !v.Duplicate {
		r.total.Passed++
	} else if devices.IsPermanent(v.Err) {
		r.total.Failed++
	}
}

// AddFailure records a failure that is not a processor's result: a source's refusal, or an error that a queue has made.
// messageID is empty if no message is stored.
func (r *Recorder) AddFailure(kind telemetry.StreakKind, messageID, cause string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.extend(kind, time.Now(), cursor.ParseID(messageID), cause, false)
}

// NoteSettled takes the number of messages that a queue has processed or filtered on this node. A rise ends its streak of errors.
func (r *Recorder) NoteSettled(total int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if total > r.settled {
		r.settled = total
		r.notePass(time.Now())
	}
}

// SetFault records why the device says that it cannot work. A nil err means that it works.
func (r *Recorder) SetFault(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		r.clearFault()
		return
	}
	r.fault.Cause = err.Error()
	if r.fault.Since.IsZero() {
		r.fault.Since = time.Now()
	}
}

// ForgetFault drops the fault of a device that no longer runs here. It does not count as a recovery.
func (r *Recorder) ForgetFault() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = Fault{}
}

func (r *Recorder) count(outcome devices.Outcome, waitsInDoubt bool) {
	switch {
	case waitsInDoubt:
		r.total.Doubtful++
	case outcome == devices.Passed:
		r.total.Passed++
	case outcome == devices.Filtered:
		r.total.Filtered++
	case outcome == devices.Failed:
		r.total.Failed++
	case outcome == devices.Delayed:
		r.total.Delayed++
	case outcome == devices.Cancelled:
		r.total.Cancelled++
	}
}

func (r *Recorder) clearFault() {
	r.fault = Fault{}
	r.worked = true
}

func (r *Recorder) noteAnswer(now time.Time) {
	r.recent.AnsweredAt = now
	r.abandoned = abandonedCalls{changedAt: now}
	delete(r.recent.Streaks, telemetry.Outages)
}

func (r *Recorder) notePass(now time.Time) {
	r.recent.PassedAt = now
	r.recent.Streaks = nil
}

func (r *Recorder) extend(kind telemetry.StreakKind, now time.Time, message int64, cause string, doubtful bool) {
	if r.recent.Streaks == nil {
		r.recent.Streaks = map[telemetry.StreakKind]telemetry.Streak{}
	}
	streak := r.recent.Streaks[kind]
	if streak.Failures == 0 {
		streak.Since = now
	}
	streak.Failures++
	streak.LastAt = now
	streak.Message = message
	streak.Cause = cause
	streak.Doubtful = doubtful
	r.recent.Streaks[kind] = streak
}

// drain returns what has happened since the last call, and whether that needs a report. runs says that the device runs on
// this node, and renew that a device that works is to be reported although nothing has changed.
func (r *Recorder) drain(runs, renew bool) (change monitor.DeviceChange, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var fault Fault
	if runs {
		fault = r.fault
	}
	change.DeviceResults = r.recent
	change.DeviceCounts = subtract(r.total, r.reported)
	change.Worked = r.worked && runs
	for kind, streak := range change.Streaks {
		streak.Cause = storedCause(streak.Cause)
		change.Streaks[kind] = streak
	}
	if !fault.Since.IsZero() {
		change.Fault = &telemetry.NodeFault{Since: fault.Since, Cause: storedCause(fault.Cause)}
	}
	hasResults := r.total != r.reported || len(r.recent.Streaks) > 0 || !r.recent.PassedAt.IsZero()
	faultChanged := fault != r.reportedFault || (change.Fault != nil && time.Since(r.reportedAt) >= monitor.FaultHeartbeat)
	// A recovery also ends the fault that an earlier run of the device has left in the database.
	mayEndOldFault := renew && change.Worked
	if !hasResults && !faultChanged && !mayEndOldFault {
		return change, false
	}
	r.reported = r.total
	r.recent = telemetry.DeviceResults{}
	r.reportedFault = fault
	r.reportedAt = time.Now()
	r.worked = false
	return change, true
}

func subtract(a, b telemetry.DeviceCounts) telemetry.DeviceCounts {
	return telemetry.DeviceCounts{
		Passed: a.Passed - b.Passed, Filtered: a.Filtered - b.Filtered, Cancelled: a.Cancelled - b.Cancelled,
		Doubtful: a.Doubtful - b.Doubtful, Failed: a.Failed - b.Failed, Delayed: a.Delayed - b.Delayed,
	}
}

func storedCause(text string) string {
	if len(text) > maxCauseBytes {
		text = text[:maxCauseBytes] + "…"
	}
	return record.ValidText(text)
}
