package stage

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/record"
)

// A ProbeResult says what happened to a probe: a message that was run before
// earlier ones, to find out whether the partner of one device works.
type ProbeResult int

const (
	// ProbeBlocked says that the message stays queued, and no later message may overtake it.
	ProbeBlocked ProbeResult = iota
	// ProbeEnded says that the message reached a final state or was delayed without passing the device.
	ProbeEnded
	// ProbeSetBack says that the message stopped after a lookup, before it reached the device.
	// It stays queued, and a later message may overtake it.
	ProbeSetBack
	// ProbeFailed says that the message failed at the device. It stays queued, and a later message may overtake it.
	ProbeFailed
	// ProbePassed says that the device's partner has accepted the message.
	ProbePassed
	// ProbeStoppedEarlier says that the message had a doubtful failure at an earlier destination.
	// Only a probe of that destination may overtake it.
	ProbeStoppedEarlier
	// ProbeUnanswered says that the partner did not answer, and so may have accepted the message.
	ProbeUnanswered
)

const setBackReason = "it was tried before earlier messages to test the partner, and keeps its position in the queue"

// CanProbe reports whether a message has yet to pass the named device, and so can serve as a probe of it.
func (s *Stage) CanProbe(attempt *Attempt, device string) bool {
	start, known := s.resumeIndex(attempt.Device)
	return known && !attempt.Unlabelled && start <= s.indexOf(device)
}

// RunProbe is [Stage.Run] for a message that runs before earlier ones, which have failed at the named device.
//
// The earlier messages are not delivered yet, and that may change what a lookup returns, or make the
// partner refuse this message. So a refusal does not error it. And unless it passes the device, it is
// set back: it resumes at the first lookup after its last send, and repeats that lookup in its proper order.
//
// If the message passes the device, it stays queued at the next one, because earlier messages may be waiting there.
// mayRepeat lets the message use its attempts at the device at once, with no wait between them.
func (s *Stage) RunProbe(ctx context.Context, attempt *Attempt, device string, mayRepeat bool) ProbeResult {
	index := s.indexOf(device)
	// lookup is the checkpoint before the first lookup since the last send.
	var lookup *checkpoint
	for i := s.begin(attempt); i < index; i++ {
		before := attempt.checkpoint(&s.Devices[i])
		result := s.runDevice(ctx, attempt, &s.Devices[i])
		sent := s.Devices[i].Sends && !result.ReadOnly
		if sent {
			lookup = nil
		} else if result.ReadOnly && lookup == nil {
			lookup = before
		}
		if attempt.Ended() {
			return s.stopProbe(attempt, result, lookup, s.Devices[i+1:index])
		}
	}

	d := &s.Devices[index]
	before := attempt.checkpoint(d)
	result := s.runDevice(ctx, attempt, d)
	for mayRepeat && attempt.State == record.Queued && d.Retries.ShouldRepeatProbe(attempt.Doubt, result) {
		attempt.State = ""
		attempt.Message.Attempt++
		result = s.runDevice(ctx, attempt, d)
	}
	switch {
	case result.Outcome == devices.Passed, result.Outcome == devices.Filtered, result.Taken:
		if !attempt.Ended() && index+1 < len(s.Devices) {
			attempt.stopAt(s.Devices[index+1].Name)
		}
		s.finish(attempt)
		return ProbePassed
	case result.Unanswered:
		return ProbeUnanswered
	case attempt.Doubt.MayHaveArrived() && attempt.State == record.Queued:
		return ProbeBlocked
	case result.Outcome == devices.Failed && !result.Doubtful:
		s.setBack(attempt, cmp.Or(lookup, before))
	case attempt.State != record.Queued:
		return ProbeEnded
	case lookup != nil:
		s.setBack(attempt, lookup)
	}
	if result.Outcome == devices.Cancelled {
		return ProbeBlocked
	}
	attempt.DueAt = time.Now() // it waits for the earlier messages anyway
	return ProbeFailed
}

// stopProbe handles a probe that an earlier device has stopped, with the result last.
// rest is the devices between that one and the device under test.
func (s *Stage) stopProbe(attempt *Attempt, last devices.Result, lookup *checkpoint, rest []Device) ProbeResult {
	waits := attempt.State == record.Queued
	switch {
	case waits && (!last.Doubtful || attempt.Doubt.MayHaveArrived()):
		return ProbeBlocked
	case waits && lookup == nil:
		return ProbeStoppedEarlier
	case lookup == nil:
		return ProbeEnded
	}
	s.setBack(attempt, lookup)
	attempt.Reason = setBackReason
	attempt.DueAt = time.Now()
	switch {
	case slices.ContainsFunc(rest, func(d Device) bool { return d.Sends }):
		return ProbeBlocked // a later message would reach that destination first
	case waits:
		return ProbeFailed // the lookup's partner may be down, so this counts toward the round's limit of failed probes
	}
	return ProbeSetBack
}

// A checkpoint is the state of an attempt just before a device.
type checkpoint struct {
	device   string
	message  devices.Message
	failures int32
	doubt    *doubt.Record
}

// setBack returns a message to a checkpoint, and leaves it queued there.
// It always sets Doubt, which marks the message as one that a round of probes has tried.
func (s *Stage) setBack(attempt *Attempt, c *checkpoint) {
	discarded := *attempt.Message
	c.message.Attempt = attempt.Message.Attempt
	*attempt.Message = c.message
	attempt.State = record.Queued
	attempt.Device = c.device
	attempt.Successors = nil
	attempt.Failures = c.failures
	attempt.Cancels = 0
	attempt.Doubt = cmp.Or(c.doubt, new(doubt.Record))
	step := s.addDecision(attempt, s.Queue, devices.Cancelled, setBackReason)
	step.Kind = record.SetBack
	step.Rewrote = !bytes.Equal(discarded.Body(), c.message.Body())
	if step.Rewrote {
		step.Replaced = record.NewBodyCopy(discarded.Body(), discarded.Charset())
	}
}

// RunOvertaken errors a message that a probe has overtaken at a device, without calling that device.
// A message that was set back first repeats its lookups, and may end there. note goes in its history.
func (s *Stage) RunOvertaken(ctx context.Context, attempt *Attempt, device, reason, note string) {
	start := s.begin(attempt)
	s.runDevices(ctx, attempt, s.Devices[start:max(start, s.indexOf(device))])
	if attempt.Ended() && attempt.State != record.Queued {
		return
	}
	s.Fail(attempt, cmp.Or(attempt.Device, device), reason)
	attempt.DueAt = time.Time{}
	step := attempt.lastStep()
	step.Kind = record.Overtaken
	step.Log = []record.Line{{Level: "info", Text: note}}
}

func (a *Attempt) checkpoint(d *Device) *checkpoint {
	return &checkpoint{device: d.Name, message: *a.Message, failures: a.Failures, doubt: a.Doubt}
}
