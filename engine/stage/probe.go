package stage

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/repository"
)

// A ProbeResult is what came of sending a message ahead of earlier ones, to learn whether a device works.
type ProbeResult int

const (
	// ProbeBlocked says that the message waits, and no later one may go past it.
	ProbeBlocked ProbeResult = iota
	// ProbeLeft says that it ended or was delayed without passing the device.
	ProbeLeft
	// ProbeSetBack says that a lookup kept it from the device. It keeps its place, and a later one may go past it.
	ProbeSetBack
	// ProbeFailed says that it failed at the device. It keeps its place, and a later one may go past it.
	ProbeFailed
	// ProbePassed says that the device's partner has taken it.
	ProbePassed
	// ProbeStoppedEarlier says that it is a suspect at an earlier device that sends. Only a probe of that device may go past it.
	ProbeStoppedEarlier
	// ProbeUnanswered says that the partner may have taken it.
	ProbeUnanswered
)

const setBackReason = "it was tried ahead of its turn to test the partner, and keeps its place"

// Device returns the device with the given name, or nil.
func (s *Stage) Device(name string) *Device {
	if place := s.placeOf(name); place >= 0 {
		return &s.Devices[place]
	}
	return nil
}

// CanProbe reports whether a device lies ahead of a message.
func (s *Stage) CanProbe(t *Try, device string) bool {
	start, known := s.find(t.Device)
	return known && !t.Unlabelled && start <= s.placeOf(device)
}

// RunProbe is [Stage.Run] for a message that goes ahead of earlier ones which
// have failed at a device. Those are not delivered yet, and a lookup or a
// refusal may depend on that. So unless the message passes the device, it goes
// back to its first lookup after its last send, and a refusal does not error it.
// If it passes, it waits at the next device, where still earlier messages may be waiting.
// repeats lets the message use its attempts at once.
func (s *Stage) RunProbe(ctx context.Context, t *Try, device string, repeats bool) ProbeResult {
	place := s.placeOf(device)
	var back *checkpoint
	for i := s.begin(t); i < place; i++ {
		before := t.checkpoint(&s.Devices[i])
		result := s.visit(ctx, t, &s.Devices[i])
		sent := s.Devices[i].Sends && !result.ReadOnly
		if sent {
			back = nil
		} else if result.ReadOnly && back == nil {
			back = before
		}
		if t.State != "" {
			return s.stopProbe(t, result, back, s.Devices[i+1:place])
		}
	}

	d := &s.Devices[place]
	before := t.checkpoint(d)
	result := s.visit(ctx, t, d)
	for repeats && t.State == repository.Queued && d.Retries.ProbeRepeats(t.Doubt, result) {
		t.State = ""
		t.Message.Attempt++
		result = s.visit(ctx, t, d)
	}
	switch {
	case result.Outcome == devices.Passed, result.Outcome == devices.Filtered, result.Taken:
		if t.State == "" && place+1 < len(s.Devices) {
			t.State, t.Device, t.Halted = repository.Queued, s.Devices[place+1].Name, true
		}
		s.end(t)
		return ProbePassed
	case result.Unanswered:
		return ProbeUnanswered
	case t.Doubt.MayHaveArrived() && t.State == repository.Queued:
		return ProbeBlocked
	case result.Outcome == devices.Failed && !result.Doubtful:
		s.setBack(t, cmp.Or(back, before))
	case t.State != repository.Queued:
		return ProbeLeft
	case back != nil:
		s.setBack(t, back)
	}
	if result.Outcome == devices.Cancelled {
		return ProbeBlocked
	}
	t.DueAt = time.Now() // it waits for the earlier messages anyway
	return ProbeFailed
}

// stopProbe deals with a probe that has stopped before the devices of rest, which lead to the one in doubt.
func (s *Stage) stopProbe(t *Try, last devices.Result, back *checkpoint, rest []Device) ProbeResult {
	waits := t.State == repository.Queued
	switch {
	case waits && (!last.Doubtful || t.Doubt.MayHaveArrived()):
		return ProbeBlocked
	case waits && back == nil:
		return ProbeStoppedEarlier
	case back == nil:
		return ProbeLeft
	}
	s.setBack(t, back)
	t.Reason, t.DueAt = setBackReason, time.Now()
	switch {
	case slices.ContainsFunc(rest, func(d Device) bool { return d.Sends }):
		return ProbeBlocked // a later message would get there first
	case waits:
		return ProbeFailed // the lookup's partner may be down, so the round's reach applies
	}
	return ProbeSetBack
}

// A checkpoint is a try as it reached a device.
type checkpoint struct {
	device   string
	message  devices.Message
	failures int32
	doubt    *doubt.Record
}

func (t *Try) checkpoint(d *Device) *checkpoint {
	return &checkpoint{device: d.Name, message: *t.Message, failures: t.Failures, doubt: t.Doubt}
}

// setBack leaves a message queued at a checkpoint, with a record that marks it as tried.
func (s *Stage) setBack(t *Try, c *checkpoint) {
	c.message.Attempt = t.Message.Attempt
	*t.Message = c.message
	t.State, t.Device, t.Successors = repository.Queued, c.device, nil
	t.Failures, t.Cancels, t.Doubt = c.failures, 0, cmp.Or(c.doubt, new(doubt.Record))
	s.note(t, s.Queue, devices.Cancelled, setBackReason)
}

// RunOvertaken errors a message that a probe has overtaken at a device, without calling that device.
// A message that was set back first repeats its lookups, and may end there. note goes in its history.
func (s *Stage) RunOvertaken(ctx context.Context, t *Try, device, reason, note string) {
	start := s.begin(t)
	s.run(ctx, t, s.Devices[start:max(start, s.placeOf(device))])
	if t.State != "" && t.State != repository.Queued {
		return
	}
	s.Fail(t, cmp.Or(t.Device, device), reason)
	t.DueAt = time.Time{}
	step := &t.Steps[len(t.Steps)-1]
	step.Log = []record.Line{{Level: "info", Text: note}}
}
