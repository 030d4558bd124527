// Package stage runs messages through a row of devices and says where each
// ends up. It knows nothing of storage.
package stage

import (
	"context"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// A Stage is the devices from one queue to the next.
type Stage struct {
	// Channel and Queue are the names of the stage's queue, and Next is that of the queue that ends it, if one does.
	Channel, Queue, Next string
	// Devices stand in the channel's order. The first Ahead of them come
	// before the queue, which is so only for a channel's first.
	Devices []Device
	Ahead   int
	// IDs gives what is stored in place of the channel's and the devices' names.
	IDs IDs
	// Holds says that an error stops the later messages of its key.
	Holds bool
	// QueueUsesSecret says that an expression of the queue, such as order_by, has a secret in it.
	QueueUsesSecret bool
	// Store is the emit of a fetcher, which the message parent has set off, into the queue at the address to.
	Store func(ctx context.Context, to, fetcher string, parent *devices.Message, messages []*devices.Message) []devices.Verdict

	// Cyclic reports whether the queue at an address can hand messages back to this one. If it is nil, none can.
	Cyclic func(to string) bool

	Node     string
	MaxBody  devices.Size
	MaxReply devices.Size
	MaxHops  int32
	Redactor *redact.Redactor
	// Version is that of the channel's file.
	Version string
	Log     *slog.Logger
}

// A Try is one message's way through a stage.
type Try struct {
	// Message is left as it ended, or as it reached the device that stopped it.
	Message *devices.Message
	// Identity is what the message's idempotency keys come from.
	Identity string
	// State is empty while the message is under way. Queued means "again at DueAt".
	State repository.State
	// Device is where to start, and afterwards where the message stopped.
	Device string
	Reason string
	DueAt  time.Time
	// Failures and Cancels count those outcomes at Device.
	Failures, Cancels int32
	Resends, Hops     int32
	Steps             []record.Step
	// Doubt is what else the message has met at Device, or nil. It is replaced, and never changed.
	Doubt *doubt.Record
	// Copies is how many times cycles of branches have multiplied the message, or 0.
	Copies int32
	// Unlabelled has the message stop when it reaches the queue, to be given its key. AtQueue says that it has.
	Unlabelled, AtQueue bool
	// Halted says that the message stays queued through no outcome of its own, and so has spent no attempt.
	Halted bool
	// Taken says that the partner of Device has or may have accepted the message, though the last call failed.
	Taken bool
	// Successors are to be stored in the commit that settles the message.
	Successors []Successor

	memory footprint
	// evidence is what was known of the device's partner when the present call began.
	evidence time.Time
}

// Run takes a stored message from its resume point as far as it goes.
func (s *Stage) Run(ctx context.Context, t *Try) {
	start := s.begin(t)
	if start <= s.Ahead && t.Unlabelled {
		s.run(ctx, t, s.Devices[start:s.Ahead])
		t.stopAtQueue()
		return
	}
	s.run(ctx, t, s.Devices[start:])
	s.end(t)
}

// stopAtQueue leaves a message that is under way queued, at the start of its stage.
func (t *Try) stopAtQueue() {
	if t.State == "" {
		t.State, t.Device, t.Halted, t.AtQueue = repository.Queued, "", true, true
	}
}

// end settles a message that has passed every device.
func (s *Stage) end(t *Try) {
	if t.State != "" {
		return
	}
	if t.State = repository.Processed; s.Next != "" {
		to := s.address(s.Next)
		t.Successors = []Successor{t.successor(to, 0)}
		s.note(t, s.Next, devices.Passed, "handed over to "+to)
	}
}

// note adds a step that is the engine's own.
func (s *Stage) note(t *Try, device string, outcome devices.Outcome, reason string) {
	step := record.Step{Attempt: int32(t.Message.Attempt), Device: device, Outcome: string(outcome), Reason: reason, At: record.At(time.Now()), Node: s.Node}
	if len(t.Steps) == 0 {
		step.Version = s.Version
	}
	t.Steps = append(t.Steps, step)
}

func (s *Stage) address(queue string) string { return s.Channel + "/" + queue }

// RunAhead takes a new message through the devices ahead of the queue. It has
// no place yet in which to wait for a retry, so it waits here. The state stays
// empty if it reaches the queue, is Queued after a cancel, and is Processed if
// the message was split or set off a fetcher, so that others take its place.
func (s *Stage) RunAhead(ctx context.Context, t *Try) {
	for start := 0; ; start, _ = s.find(t.Device) {
		s.run(ctx, t, s.Devices[start:s.Ahead])
		t.Message.ProgramTime = 0 // for the next try, or for the queue's key and fields
		t.RefuseDelay()
		if t.State != repository.Queued || t.Cancels > 0 || !backoff.Sleep(ctx, time.Until(t.DueAt)) {
			return
		}
		t.State = ""
	}
}

// RefuseDelay errors a message that was delayed where it has no stored place to wait in.
func (t *Try) RefuseDelay() {
	if t.State == repository.Delayed {
		t.State, t.Reason, t.DueAt = repository.Errored, "a message cannot be delayed before it is stored", time.Time{}
	}
}

func (s *Stage) run(ctx context.Context, t *Try, row []Device) {
	for i := 0; i < len(row) && t.State == ""; i++ {
		s.visit(ctx, t, &row[i])
	}
}

// visit takes one message through one device, and returns the device's result.
func (s *Stage) visit(ctx context.Context, t *Try, d *Device) devices.Result {
	t.measure()
	before := t.enter(d)
	c := called{began: time.Now()}
	var successors []Successor
	var result devices.Result
	_, fetches := d.Expander.(devices.Fetcher)
	if err := s.call(ctx, d, before.ID, func(call *activity.Call) {
		switch {
		case d.Branch != nil:
			successors, result = s.branch(call, t, d.Branch)
		case fetches:
			result = s.fetch(call, t, d)
		case d.Expander != nil:
			successors, result = s.expand(call, t, d)
		default:
			result = d.Processor.Process(call, t.Message)
		}
		result = c.blame(ctx, call, d, result)
	}); err != nil {
		result = devices.Fail(err)
		if ctx.Err() != nil {
			result, c.excused = interrupted(ctx), true
		}
	}
	result = s.conclude(t, d, &before, result, c)
	if t.State == "" && (successors != nil || fetches) {
		t.State, t.Successors = repository.Processed, successors
		t.restrictSuccessors()
	}
	budget.UsageOf(ctx).Keep(t.growth())
	return result
}
