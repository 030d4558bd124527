package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/repository"
)

// A lane whose message is a suspect keeps that message's strand, and sends the
// messages behind it as probes. Package doubt says when, and how many.
//
// A message must never be delivered after a later one. So each probe is stored
// before it is sent, and its outcome is stored with the settlement of its message. If it
// has or may have arrived, the lane errors the earlier messages before it gives
// the strand back. A new owner finishes what is stored before any lane starts.
// A probe that has no outcome then may have arrived, and counts as unanswered.

const (
	// linePage is how many messages one read for the next in line looks at.
	linePage = 16
	// probePoll is the wait before an unfinished probe is looked at again.
	probePoll = 100 * time.Millisecond
)

// A round is the probes for one suspect.
type round struct {
	*doubt.Round
	reservation *entry
	// line is what the probes share.
	line repository.Probe
}

// beginRound returns a round if one of the results is a suspect that others wait behind. It is called with the lock held.
func (d *dispatcher) beginRound(results []*result) *round {
	if d.Stage.Holds {
		return nil
	}
	w := d.window
	// The latest failure comes first, since a probe must follow it directly.
	for _, r := range slices.Backward(results) {
		if r.State != repository.Queued || !r.Doubt.IsSuspect() || !w.blocksOthers(r.Ref.ID) {
			continue
		}
		device := d.Stage.Device(d.Stage.IDs.Name(r.Device))
		if device == nil {
			continue
		}
		if begun := device.Partner.BeginRound(r.Doubt, !w.strict, time.Now()); begun != nil {
			reservation := w.reserve(r.Ref.ID)
			return &round{begun, reservation, repository.Probe{First: r.Ref.ID, Key: reservation.strand.key, Device: r.Device}}
		}
	}
	return nil
}

// A prober is a lane that runs messages out of their turn. Its contexts are the lane's.
// Its methods return false if the lane must end.
type prober struct {
	*dispatcher
	ctx, work, recording context.Context
}

// runRound sends a round's probes, and gives its strand back. A lane that must end keeps the strand, so that no other delivers what was overtaken.
func (p prober) runRound(r *round) bool {
	reservation := r.reservation
	for r != nil {
		last, ok := p.sendProbes(r)
		r.End(time.Now())
		if !ok || last.Outcome != "" && !p.errorOvertaken(last.Probe) {
			return false
		}
		r = p.roundForEarlierDevice(r, last)
	}
	p.update(func() { p.window.unreserve(reservation) })
	return true
}

// roundForEarlierDevice returns a round for a probe that has itself become a suspect on its way, or nil.
// Without one, two bad messages at two devices would block their line for ever.
func (p prober) roundForEarlierDevice(r *round, last *probeTask) *round {
	if last.finalResult() != stage.ProbeStoppedEarlier {
		return nil
	}
	stopped := last.result
	device := p.Stage.Device(p.Stage.IDs.Name(stopped.Device))
	begun := device.Partner.BeginRound(stopped.Doubt, false, time.Now())
	if begun == nil {
		return nil
	}
	return &round{begun, r.reservation, repository.Probe{First: last.Message, Key: r.line.Key, Device: stopped.Device}}
}

// sendProbes returns the task of the last probe that it has sent, which is empty if it has sent none.
func (p prober) sendProbes(r *round) (last *probeTask, ok bool) {
	last = new(probeTask)
	for after := r.line.First; r.GoesOn(time.Now()); after = last.Message {
		waitBegan := time.Now()
		if p.clearToStart(p.ctx) != nil {
			break
		}
		if p.Gap(waitBegan) > 0 {
			r.Throttled(time.Since(waitBegan))
		}
		ref, found, err := p.nextInLine(r.line.Key, after, true)
		if err != nil || !found || !p.mayProbe(r, ref) {
			break
		}
		last = &probeTask{Probe: r.line, round: r.Round}
		last.Message = ref.ID
		if !p.runAhead(ref, last) {
			return last, false
		}
		switch last.finalResult() {
		case stage.ProbeFailed:
			r.ProbeFailed(last.sentAt, last.endedAt)
		case stage.ProbeLeft, stage.ProbeSetBack:
		default:
			return last, true
		}
	}
	return last, true
}

// mayProbe reports whether nothing has stopped or changed a round's line, and the message belongs to it.
func (p prober) mayProbe(r *round, ref repository.Ref) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.window
	return p.open() && !p.stopping && !r.reservation.strand.doubted && ref.ID <= w.position && w.includes(ref)
}

// nextInLine returns the first queued message of a key, or of any for the empty key, beyond an id.
// skipPaused leaves out those of paused keys.
func (p prober) nextInLine(key string, after int64, skipPaused bool) (ref repository.Ref, found bool, err error) {
	r := repository.Range{Key: key, After: after, Limit: linePage, PausedKeys: skipPaused}
	for {
		var page repository.Page
		err := p.retry(p.ctx, func() (err error) {
			page, err = p.DB.Read(p.ctx, p.ID, r)
			return err
		})
		if err != nil {
			return ref, false, err
		}
		p.update(func() { p.announced = max(p.announced, page.Revision) })
		if len(page.Refs) > 0 {
			return page.Refs[0], true, nil
		}
		if !page.More {
			return ref, false, nil
		}
		r.After, r.Limit = page.Through, pageSize
	}
}

// runAhead gives a message a turn for a task.
func (p prober) runAhead(ref repository.Ref, task *probeTask) bool {
	p.mu.Lock()
	var e *entry
	// The feeder may be carrying out an operator's wish, which needs the message to be in no lane.
	if !slices.Contains(p.control.Wishes, ref.ID) {
		e = p.window.takeAhead(ref)
	}
	if e != nil {
		e.task = task
	}
	p.mu.Unlock()
	if e == nil {
		return true
	}
	defer budget.UsageOf(p.work).Release()
	_, goesOn := p.turn(p.ctx, p.work, p.recording, []*entry{e}, 0)
	return goesOn
}

// errorOvertaken errors the messages that a probe has gone past, and then deletes the probe.
func (p prober) errorOvertaken(probe repository.Probe) bool {
	for after := probe.First - 1; ; {
		ref, found, err := p.nextInLine(probe.Key, after, false)
		if err != nil {
			return false
		}
		if !found || ref.ID >= probe.Message {
			return p.endProbe(p.recording, probe.Message) == nil
		}
		// Each message that the round has tried has a time for its next try.
		if !ref.DueAt.IsZero() {
			task := &probeTask{Probe: probe}
			if !p.runAhead(ref, task) {
				return false
			}
			if task.result == nil && !task.spared {
				if !backoff.Sleep(p.ctx, probePoll) {
					return false
				}
				continue
			}
			if task.spared {
				p.update(func() { p.window.reread(ref.Key) }) // its key may be paused
			}
		}
		after = ref.ID
	}
}

// finishLeftProbes finishes the probes of earlier owners.
func (p prober) finishLeftProbes() bool {
	var probes []repository.Probe
	err := p.retry(p.ctx, func() (err error) {
		probes, err = p.DB.Probes(p.ctx, p.ID)
		return err
	})
	if err != nil {
		return false
	}
	for _, probe := range probes {
		probe.Outcome = cmp.Or(probe.Outcome, repository.ProbeUnanswered)
		if !p.errorOvertaken(probe) {
			return false
		}
	}
	return true
}
