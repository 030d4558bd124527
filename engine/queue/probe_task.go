package queue

import (
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A probeTask says what to do with a message that runs out of order. If the probe has no outcome
// yet, the message is sent as that probe. Otherwise it is errored, because the probe has overtaken it.
type probeTask struct {
	messages.Probe
	// round is nil if the message is to be errored.
	round *doubt.Round

	// sent says that the probe's message has run.
	sent bool
	// skipped says that the task does not apply to the message, which is left as it was.
	skipped bool
	probed  stage.ProbeResult
	// sentAt and endedAt are the times before and after the message ran.
	sentAt, endedAt time.Time
	// result is the result of the message's attempt, or nil if there was none.
	result *result
}

// attach links a task and its message's result, so that the probe's outcome is stored in the same commit.
func (task *probeTask) attach(r *result) {
	task.result = r
	if task.sent {
		r.Probe = &task.Probe
	}
}

// finalResult returns what happened to a probe. It is valid once the probe's attempt is settled.
func (task *probeTask) finalResult() stage.ProbeResult {
	switch {
	case task.result == nil:
		return stage.ProbeBlocked
	case !task.sent:
		return stage.ProbeEnded // it has expired
	case task.probed == stage.ProbeEnded && task.result.State == record.Queued:
		return stage.ProbeBlocked // its target is full
	}
	return task.probed
}

// probeMayRunEarly reports whether a loaded entry has a task that may run before the message's retry is due.
func (e *entry) probeMayRunEarly(now time.Time) bool {
	if e.probeTask == nil {
		return false
	}
	if e.probeTask.round == nil || !e.DueAt.After(now) {
		return true
	}
	failures := e.item.row.Doubt
	return failures != nil && failures.Doubtful && !failures.MayHaveArrived()
}

// runTask carries out an entry's task.
func (p prober) runTask(e *entry, attempt *stage.Attempt) error {
	task := e.probeTask
	device := p.Stage.IDs.Name(task.Device)
	if task.Outcome != "" {
		p.runOvertaken(e, attempt, device)
		return nil
	}
	if !p.Stage.CanProbe(attempt, device) {
		task.skip(attempt)
		return nil
	}
	err := p.retry(p.settleCtx, func() error { return messages.BeginProbe(p.settleCtx, p.DB, p.lease, task.Probe) })
	if err != nil {
		return err
	}
	if !task.round.CanContinue(time.Now()) {
		task.skip(attempt)
		return p.endProbe(task.Message)
	}
	task.sent = true
	task.sentAt = time.Now()
	mayRepeat := task.round.MayOvertakeNext() && p.queue.ThrottleGap(task.sentAt) == 0
	task.probed = p.Stage.RunProbe(p.workCtx, attempt, device, mayRepeat)
	task.endedAt = time.Now()
	switch task.probed {
	case stage.ProbePassed:
		task.Outcome = messages.ProbePassed
	case stage.ProbeUnanswered:
		task.Outcome = messages.ProbeUnanswered
	}
	return nil
}

// endProbe deletes a probe that was not sent, or whose earlier messages are all errored.
func (p prober) endProbe(message int64) error {
	return p.retry(p.settleCtx, func() error { return messages.EndProbe(p.settleCtx, p.DB, p.lease, message) })
}

// skip ends the attempt without running a device.
func (task *probeTask) skip(attempt *stage.Attempt) {
	task.skipped = true
	attempt.State = record.Queued
	attempt.EndedByEngine = true
}

// runOvertaken errors a message that the task's probe has overtaken.
func (p prober) runOvertaken(e *entry, attempt *stage.Attempt, device string) {
	task := e.probeTask
	if attempt.Doubt == nil {
		task.skip(attempt) // the round has not tried it
		return
	}
	reason := e.item.row.Reason
	note := fmt.Sprintf("The later message %d was sent directly after this one failed, and passed, so the partner works.", task.Message)
	if task.Outcome == messages.ProbeUnanswered {
		reason = "a later message may have been delivered first: " + reason
		note = fmt.Sprintf("The later message %d was sent directly after this one failed, and its answer is not known. "+
			"Sending this one again could change their order.", task.Message)
	}
	p.Stage.RunOvertaken(p.workCtx, attempt, device, reason, note)
}
