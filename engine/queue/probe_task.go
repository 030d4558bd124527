package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/repository"
)

// A probeTask is what a message does in a turn out of its order. If the probe has no
// outcome yet, the message is sent as that probe. Otherwise it is errored as overtaken.
type probeTask struct {
	repository.Probe
	// round is nil if the message is to be errored.
	round *doubt.Round

	// sent says that the probe's message has run.
	sent bool
	// spared says that the task does not apply to the message, which is left as it was.
	spared bool
	probed stage.ProbeResult
	// sentAt and endedAt are the times before and after the message ran.
	sentAt, endedAt time.Time
	// result is the message's, if it has one.
	result *result
}

// attach gives the task its message's result, which then carries the probe's outcome into its commit.
func (task *probeTask) attach(r *result) {
	task.result = r
	if task.sent {
		r.Probe = &task.Probe
	}
}

// finalResult returns what came of a probe, once its message is settled.
func (task *probeTask) finalResult() stage.ProbeResult {
	switch {
	case task.result == nil:
		return stage.ProbeBlocked
	case !task.sent:
		return stage.ProbeLeft // it has expired
	case task.probed == stage.ProbeLeft && task.result.State == repository.Queued:
		return stage.ProbeBlocked // the queue that it was to go to is full
	}
	return task.probed
}

// skipsWait reports whether a loaded message has a task that need not wait for the time of its next try.
func (e *entry) skipsWait(now time.Time) bool {
	if e.task == nil {
		return false
	}
	if e.task.round == nil || !e.DueAt.After(now) {
		return true
	}
	record := e.parcel.stored.Doubt
	return record != nil && record.Doubtful && !record.MayHaveArrived()
}

// runTask carries out an entry's task.
func (d *dispatcher) runTask(work, recording context.Context, e *entry, t *stage.Try) error {
	task := e.task
	device := d.Stage.IDs.Name(task.Device)
	if task.Outcome != "" {
		d.runOvertaken(work, e, t, device)
		return nil
	}
	if !d.Stage.CanProbe(t, device) {
		task.spare(t)
		return nil
	}
	if err := d.retry(recording, func() error { return d.DB.BeginProbe(recording, d.lease, task.Probe) }); err != nil {
		return err
	}
	if !task.round.GoesOn(time.Now()) {
		task.spare(t)
		return d.endProbe(recording, task.Message)
	}
	task.sent, task.sentAt = true, time.Now()
	repeats := task.round.MayOvertakeNext() && d.Gap(task.sentAt) == 0
	task.probed = d.Stage.RunProbe(work, t, device, repeats)
	task.endedAt = time.Now()
	switch task.probed {
	case stage.ProbePassed:
		task.Outcome = repository.ProbePassed
	case stage.ProbeUnanswered:
		task.Outcome = repository.ProbeUnanswered
	}
	return nil
}

// endProbe deletes a probe that was not sent, or whose earlier messages are all errored.
func (d *dispatcher) endProbe(ctx context.Context, message int64) error {
	return d.retry(ctx, func() error { return d.DB.EndProbe(ctx, d.lease, message) })
}

func (task *probeTask) spare(t *stage.Try) {
	task.spared = true
	t.State, t.Halted = repository.Queued, true
}

func (d *dispatcher) runOvertaken(work context.Context, e *entry, t *stage.Try, device string) {
	task := e.task
	if t.Doubt == nil {
		task.spare(t) // the round has not tried it
		return
	}
	reason := e.parcel.stored.Reason
	note := fmt.Sprintf("The later message %d was sent directly after this one failed, and passed, so the partner works.", task.Message)
	if task.Outcome == repository.ProbeUnanswered {
		reason = "a later message may have been delivered first: " + reason
		note = fmt.Sprintf("The later message %d was sent directly after this one failed, and its answer is not known. Sending this one again could change their order.", task.Message)
	}
	d.Stage.RunOvertaken(work, t, device, reason, note)
}
