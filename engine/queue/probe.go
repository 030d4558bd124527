package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/messages"
)

// A suspect is a message that keeps failing at a device, where either the message or the partner
// may be at fault. To find out which, the suspect's lane reserves its key queue, and sends the later
// messages as probes. Package doubt decides when a round of probes begins, and how long it lasts.
//
// A message must never be delivered after a later one. So:
//
//   - Each probe is recorded in the database before it is sent. Its outcome is stored when its attempt is settled.
//   - If a probe has or may have arrived, the lane errors the messages that it overtook.
//     Only then does it release the key queue.
//   - A new owner finishes the recorded probes before any lane starts.
//     A probe without an outcome may have arrived, and counts as unanswered.

const (
	// probePageSize is how many messages the first read for the next probe examines.
	probePageSize = 16
	// probePoll is how long to wait if an overtaken message cannot be taken yet.
	probePoll = 100 * time.Millisecond
)

// A probeRound is a series of probes for one suspect.
type probeRound struct {
	*doubt.Round
	// reservation keeps other lanes away from the suspect's key queue.
	reservation *entry
	// template has the fields that all probes of the round share.
	template messages.Probe
}

// beginRound begins a round if one of the results is a suspect that blocks later messages.
// Otherwise it returns nil. The caller must have the lock.
func (d *dispatcher) beginRound(results []*result) *probeRound {
	if d.Stage.HoldsOnError {
		return nil
	}
	w := d.window
	// Try the latest failure first, because a probe must directly follow the failure that it tests.
	for _, r := range slices.Backward(results) {
		if r.State != record.Queued || !r.Doubt.IsSuspect() || !w.blocksOthers(r.Ref.ID) {
			continue
		}
		device := d.Stage.Device(d.Stage.IDs.Name(r.Device))
		if device == nil {
			continue
		}
		begun := device.Partner.BeginRound(r.Doubt, !w.strict, time.Now())
		if begun == nil {
			continue
		}
		reservation := w.reserve(r.Ref.ID)
		template := messages.Probe{First: r.Ref.Position(), Key: reservation.keyQueue.key, Device: r.Device}
		return &probeRound{Round: begun, reservation: reservation, template: template}
	}
	return nil
}

// A prober is a lane while it runs messages out of order. Its methods return false if the lane must end.
type prober struct{ *lane }

// runRound sends a round's probes, and then releases its key queue. If the lane must end,
// the key queue stays reserved, so that no other lane delivers a message that was overtaken.
func (p prober) runRound(r *probeRound) bool {
	reservation := r.reservation
	for r != nil {
		last, ok := p.sendProbes(r)
		r.End(time.Now())
		if ok && last.Outcome != "" {
			ok = p.errorOvertaken(last.Probe)
		}
		if !ok {
			return false
		}
		r = p.roundForEarlierDevice(r, last)
	}
	p.update(func() { p.window.unreserve(reservation) })
	return true
}

// roundForEarlierDevice begins a round for a probe that has itself become a suspect at an earlier device,
// or returns nil. Without such a round, two bad messages at two devices would block their key forever.
func (p prober) roundForEarlierDevice(r *probeRound, last *probeTask) *probeRound {
	if last.finalResult() != stage.ProbeStoppedEarlier {
		return nil
	}
	stopped := last.result
	device := p.Stage.Device(p.Stage.IDs.Name(stopped.Device))
	begun := device.Partner.BeginRound(stopped.Doubt, false, time.Now())
	if begun == nil {
		return nil
	}
	template := messages.Probe{First: last.Position, Key: r.template.Key, Device: stopped.Device}
	return &probeRound{Round: begun, reservation: r.reservation, template: template}
}

// sendProbes sends probes until one decides the round, or the round must end.
// It returns the task of the last probe, which is empty if none was sent.
func (p prober) sendProbes(r *probeRound) (last *probeTask, ok bool) {
	last = new(probeTask)
	for after := r.template.First; r.CanContinue(time.Now()); after = last.Position {
		waitBegan := time.Now()
		if err := p.queue.awaitStart(p.ctx); err != nil {
			break
		}
		if p.queue.ThrottleGap(waitBegan) > 0 {
			r.Throttled(time.Since(waitBegan))
		}
		ref, found, err := p.nextQueued(r.template.Key, after, true)
		if err != nil || !found || !p.mayProbe(r, ref) {
			break
		}
		last = &probeTask{Probe: r.template, round: r.Round}
		last.Message = ref.ID
		last.Position = ref.Position()
		ok = p.runOutOfOrder(ref, last)
		if !ok {
			return last, false
		}
		switch last.finalResult() {
		case stage.ProbeFailed:
			r.ProbeFailed(last.sentAt, last.endedAt)
		case stage.ProbeEnded, stage.ProbeSetBack:
			// It says nothing about the partner, so try the next message.
		default:
			return last, true
		}
	}
	return last, true
}

// mayProbe reports whether a message may be sent as a probe: the queue and the key
// are not blocked, and the message is in the part of the current segment that has been read.
func (p prober) mayProbe(r *probeRound, ref record.Ref) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.window
	return p.mayStart() && !p.stopping && !r.reservation.keyQueue.rereadWhileRunning && ref.Position() <= w.position && w.includes(ref)
}

// nextQueued returns the first queued message of a key whose position is above after.
// The empty key matches all messages. skipPaused leaves out those of paused keys.
func (p prober) nextQueued(key string, after int64, skipPaused bool) (ref record.Ref, found bool, err error) {
	r := messages.Range{Key: key, After: after, Limit: probePageSize, SkipPaused: skipPaused}
	for {
		var page messages.Page
		err := p.retry(p.ctx, func() (err error) {
			page, err = messages.Read(p.ctx, p.DB, p.ID, r)
			return err
		})
		if err != nil {
			return ref, false, err
		}
		p.update(func() { p.latestRevision = max(p.latestRevision, page.Revision) })
		if len(page.Refs) > 0 {
			return page.Refs[0], true, nil
		}
		if !page.More {
			return ref, false, nil
		}
		r.After = page.Through
		r.Limit = pageSize
	}
}

// runOutOfOrder processes one message with a task. If the message cannot be taken now, the task is left without a result.
func (p prober) runOutOfOrder(ref record.Ref, task *probeTask) bool {
	p.mu.Lock()
	var e *entry
	// The feeder may be applying an operator's command, and the message must not run meanwhile.
	if !slices.Contains(p.control.Commands, ref.ID) {
		e = p.window.takeOutOfOrder(ref)
	}
	if e != nil {
		e.probeTask = task
	}
	p.mu.Unlock()
	if e == nil {
		return true
	}
	defer p.usage.Release()
	_, ok := p.process([]*entry{e}, 0)
	return ok
}

// errorOvertaken errors the messages that a probe has overtaken, and then deletes the probe's record.
func (p prober) errorOvertaken(probe messages.Probe) bool {
	after := probe.First - 1
	for {
		ref, found, err := p.nextQueued(probe.Key, after, false)
		if err != nil {
			return false
		}
		if !found || ref.Position() >= probe.Position {
			return p.endProbe(probe.Message) == nil
		}
		// Only the messages that the round has tried are errored, and each of those has a DueAt.
		if !ref.DueAt.IsZero() {
			task := &probeTask{Probe: probe}
			ok := p.runOutOfOrder(ref, task)
			if !ok {
				return false
			}
			if task.result == nil && !task.skipped {
				if !backoff.Sleep(p.ctx, probePoll) {
					return false
				}
				continue
			}
			if task.skipped {
				p.update(func() { p.window.reread(ref.Key) }) // its key may be paused
			}
		}
		after = ref.Position()
	}
}

// finishStoredProbes finishes the probes that earlier owners have left in the database.
func (p prober) finishStoredProbes() bool {
	var probes []messages.Probe
	err := p.retry(p.ctx, func() (err error) {
		probes, err = messages.Probes(p.ctx, p.DB, p.ID)
		return err
	})
	if err != nil {
		return false
	}
	for _, probe := range probes {
		probe.Outcome = cmp.Or(probe.Outcome, messages.ProbeUnanswered)
		ok := p.errorOvertaken(probe)
		if !ok {
			return false
		}
	}
	return true
}
