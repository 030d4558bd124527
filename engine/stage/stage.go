// Package stage runs messages through a row of devices and says where each
// ends up. It knows nothing of storage.
package stage

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// A Device is an open processor with its policy.
type Device struct {
	Name      string
	Processor devices.Processor
	config.Policy
	// Report hears each of the device's results.
	Report func(devices.Result)
}

// A Stage is the devices around one queue.
type Stage struct {
	// Queue is the queue's name.
	Queue string
	// Devices stand in the channel's order. The first Ahead of them come
	// before the queue, which is so only for a channel's first.
	Devices []Device
	Ahead   int

	Node     string
	MaxBody  devices.Size
	MaxReply devices.Size
	Redactor *redact.Redactor
	Log      *slog.Logger
}

// A Try is one message's way through a stage.
type Try struct {
	// Message is left as it ended, or as it reached the device that stopped it.
	Message *devices.Message
	// State is empty while the message is under way. Queued means "again at DueAt".
	State repository.State
	// Device is where to start, and afterwards where the message stopped.
	Device string
	Reason string
	DueAt  time.Time
	// Failures and Cancels count those outcomes at Device.
	Failures, Cancels int32
	Resends           int32
	Steps             []record.Step
}

// Run takes a stored message from its resume point as far as it goes.
func (s *Stage) Run(ctx context.Context, t *Try) {
	start, known := s.find(t.Device)
	if !known {
		t.State = repository.Errored
		t.Reason = fmt.Sprintf("the message was to resume at the device %q, which is no longer there; requeue it from the top", t.Device)
		t.Steps = append(t.Steps, record.Step{Attempt: int32(t.Message.Attempt), Device: t.Device,
			Outcome: string(devices.Failed), Reason: t.Reason, At: record.At(time.Now()), Node: s.Node})
		return
	}
	if s.run(ctx, t, s.Devices[start:]); t.State == "" {
		t.State = repository.Processed
	}
}

// RunAhead takes a new message through the devices ahead of the queue. It has
// no place yet in which to wait for a retry, so it waits here. The state stays
// empty if it reaches the queue, and is Queued after a cancel.
func (s *Stage) RunAhead(ctx context.Context, t *Try) {
	for start := 0; ; start, _ = s.find(t.Device) {
		s.run(ctx, t, s.Devices[start:s.Ahead])
		if t.State == repository.Delayed {
			t.State, t.Reason = repository.Errored, "a message cannot be delayed ahead of the first queue"
		}
		if t.State != repository.Queued || t.Cancels > 0 || !backoff.Sleep(ctx, time.Until(t.DueAt)) {
			return
		}
		t.State = ""
	}
}

func (s *Stage) find(device string) (place int, known bool) {
	switch device {
	case "":
		return s.Ahead, true
	case repository.FromTop:
		return 0, true
	}
	place = slices.IndexFunc(s.Devices, func(d Device) bool { return d.Name == device })
	return place, place >= 0
}

func (s *Stage) run(ctx context.Context, t *Try, row []Device) {
	for i := 0; i < len(row) && t.State == ""; i++ {
		d := &row[i]
		before := t.enter(d)
		began := time.Now()
		result := s.process(ctx, d, t.Message)
		s.conclude(t, d, before, result, began)
	}
}
