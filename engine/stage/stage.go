package stage

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/internal/redact"
)

// A Stage is the devices between one queue and the next queue, or the end of the channel.
// The first stage also has the devices between the source and the first queue.
type Stage struct {
	// Channel and Queue name the stage's queue. Next names the queue that follows the stage, or is empty.
	Channel, Queue, Next string
	// Devices are in the channel's order.
	Devices []Device
	// PreQueueCount is how many of the Devices come before the queue. It is 0 except in a channel's first stage.
	PreQueueCount int
	// IDs translates the names of the channel and its devices to the IDs that are stored.
	IDs IDs
	// HoldsOnError says that the queue has on_error: hold, so an errored message stops the later messages of its key.
	HoldsOnError bool
	// QueueUsesSecret says that an expression of the queue, such as order_by, contains a secret.
	QueueUsesSecret bool
	// OnFail, unless nil, is called with the message and the reason of each [Stage.Fail].
	OnFail func(messageID, reason string)

	// Charset is the setting charset of the source. It is empty except in a channel's first stage.
	Charset string
	// GetsParts says that an expander comes directly before the queue. SummaryTo is its setting on_complete.
	GetsParts bool
	SummaryTo string

	// Store stores a fetcher's messages in the queue at the address to. parent is the message that triggered the fetcher.
	Store func(ctx context.Context, to, fetcher string, parent *devices.Message, messages []*devices.Message) []devices.Verdict
	// Cyclic reports whether the queue at an address can hand messages back to this one. If it is nil, none can.
	Cyclic func(to string) bool

	// MaxBody limits the body and the metadata that a device may produce.
	MaxBody devices.Size
	// MaxReply is how much of a partner's reply a step keeps.
	MaxReply devices.Size
	// MaxHops is how many branches a message and its ancestors may pass.
	MaxHops int32

	// Node names this server, and ChannelVersion identifies the channel's file. Both are recorded in histories.
	Node, ChannelVersion string
	Redactor             *redact.Redactor
	Log                  *slog.Logger
}

// Run runs a stored message from its resume point, until a device stops it or the stage ends.
// The result is in the attempt.
func (s *Stage) Run(ctx context.Context, attempt *Attempt) {
	start := s.begin(attempt)
	if start <= s.PreQueueCount && attempt.Unlabelled {
		// The message has no valid labels yet. Run only the devices before the queue, so that the caller can compute them.
		s.runDevices(ctx, attempt, s.Devices[start:s.PreQueueCount])
		attempt.stopAtQueue()
		return
	}
	s.runDevices(ctx, attempt, s.Devices[start:])
	s.finish(attempt)
}

// finish marks a message that has passed every device as processed, and makes its successor
// if a queue follows. It does nothing if a device has stopped the message.
func (s *Stage) finish(attempt *Attempt) {
	if attempt.Ended() {
		return
	}
	attempt.State = record.Processed
	if s.Next != "" {
		to := s.address(s.Next)
		attempt.Successors = []Successor{attempt.successor(to, 0)}
		step := s.addDecision(attempt, s.Next, devices.Passed, "handed over to "+to)
		step.Next = []string{to}
	}
}

func (s *Stage) address(queue string) string { return s.Channel + "/" + queue }

// runDevices runs a message through the given devices, until one of them stops it.
func (s *Stage) runDevices(ctx context.Context, attempt *Attempt, list []Device) {
	for i := 0; i < len(list) && !attempt.Ended(); i++ {
		s.runDevice(ctx, attempt, &list[i])
	}
}

// runDevice runs one message through one device, updates the attempt, and returns the device's result.
func (s *Stage) runDevice(ctx context.Context, attempt *Attempt, d *Device) devices.Result {
	attempt.measureMemory()
	before := attempt.prepareFor(d)
	info := callInfo{began: time.Now()}
	var successors []Successor
	var result devices.Result
	_, fetches := d.Expander.(devices.Fetcher)
	err := s.call(ctx, d, before.ID, func(call *activity.Call) {
		switch {
		case d.Branch != nil:
			successors, result = s.branch(call, attempt, d.Branch)
		case fetches:
			result = s.fetch(call, attempt, d)
		case d.Expander != nil:
			successors, result = s.split(call, attempt, d)
		default:
			result = d.Processor.Process(call, attempt.Message)
		}
		result = info.classifyFailure(ctx, call, d, result)
	})
	if err != nil {
		result = devices.Fail(err)
		if ctx.Err() != nil {
			result = interrupted(ctx)
			info.nodeFault = true
		}
	}
	result = s.applyResult(attempt, d, &before, result, info)
	if d.Expander != nil && !fetches && (!attempt.Ended() || attempt.State == record.Filtered) {
		s.recordSplit(attempt, d, len(successors))
	}
	if !attempt.Ended() && (successors != nil || fetches) {
		attempt.State = record.Processed
		attempt.Successors = successors
		attempt.restrictSuccessors()
		attempt.recordSuccessors(d)
	}
	budget.UsageOf(ctx).EndCall(attempt.memoryGrowth())
	return result
}

// begin starts an attempt: it resets the message's time limit for jq and scripts, and returns
// the index of the device at which it resumes. If that device was removed, it errors the message.
func (s *Stage) begin(attempt *Attempt) int {
	attempt.Message.ProgramTime = 0
	if attempt.Requeues > 0 {
		s.CorrectCharset(attempt.Message)
	}
	index, known := s.resumeIndex(attempt.Device)
	if !known {
		reason := fmt.Sprintf("the message cannot resume, because the device %q was removed; "+
			"requeue it to continue at the next device, or put the device back and requeue it", attempt.Device)
		s.Fail(attempt, attempt.Device, reason)
		return len(s.Devices)
	}
	return index
}

// resumeIndex returns the index in Devices of a resume point. The end of the stage is len(Devices).
func (s *Stage) resumeIndex(device string) (index int, known bool) {
	switch device {
	case "", s.Queue:
		return s.PreQueueCount, true
	case record.FromFirstDevice:
		return 0, true
	case s.Next, layout.End:
		return len(s.Devices), true
	}
	index = s.indexOf(device)
	return index, index >= 0
}
