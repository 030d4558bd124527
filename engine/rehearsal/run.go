package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// A message that comes without ids gets these, so that every run sends the same requests.
const (
	defaultID      = "1"
	defaultTraceID = "00000000000000000000000000000001"
)

// maxDelays ends the rehearsal of a message that one device delays again and again.
const maxDelays = 100

// Input is a message, and where it starts.
type Input struct {
	// Queue is the name of the queue whose stage is run. If it is empty, the message comes
	// from the source: through the devices before the first queue, and then through its stage.
	Queue string
	// RunsPreQueue starts a message for a named queue at the devices before it.
	RunsPreQueue bool
	// Message is not changed. With a stored message's ids it gets that message's idempotency keys.
	Message *devices.Message
	// KeepsKey keeps the message's key, and ignores the queue's order_by.
	KeepsKey bool
	// Hops counts the branches that the message has come through.
	Hops int32
	// Reply returns the simulated reply to a device's call. Calls count from 1. If Reply is nil, every call
	// succeeds.
	Reply func(device string, call int, s devices.Sending) devices.StandIn
}

// Sent is what a device would have sent, with secrets masked.
type Sent struct {
	Device string
	// ExtraAttempt says that this call repeats the previous one only to find out whether the partner is failing. It is
	// false for the attempts that the channel's retry policy makes after a 5xx.
	ExtraAttempt bool
	devices.Sending
}

// Result is how a message left a stage.
type Result struct {
	// Queue is the name of the stage's queue.
	Queue string
	// State is queued after an outage, which ends the rehearsal. It is also errored if a server would refuse the
	// message, or return it to its source.
	State record.State
	// Device is where the message stopped, and Reason why.
	Device, Reason string
	// Restricted says that the message or a step is restricted. Any part of the result may then contain a secret
	// that masking misses.
	Restricted bool
	Key        string
	Fields     map[string]string
	Steps      []record.Step
	Sent       []Sent
	// Message is as it left, or as it reached the device that stopped it. Its secrets are not masked.
	Message *devices.Message
	// MetaSet has the names of the metadata entries that each device changed, by device.
	MetaSet map[string][]string
	// Successors were handed to other queues, or fetched into them, and are not followed.
	Successors []stage.Successor
	// Split is as in [stage.Attempt]. The successors are its parts.
	Split *stage.Split
	// Replaced says that the message was split, or triggered a fetcher, before the queue. Its state is
	// processed, but a server would not store it. It would store the successors in Queue instead.
	Replaced bool
	// Opaque names the devices that could not be rehearsed, and were assumed to pass.
	Opaque []string
}

// Run takes one message through one stage. A retry follows at once, and a delay is recorded but not waited for.
func (c *Channel) Run(ctx context.Context, in Input) Result {
	m := *in.Message
	m.ClearParsedBody() // so that it shares no parsed body with the caller's
	m.TraceID = cmp.Or(m.TraceID, defaultTraceID)
	m.SourceID = record.IndexText(m.SourceID)
	m.ID = ""
	m.Attempt = 0
	m.Woken = false
	result := Result{Queue: cmp.Or(in.Queue, c.queues[0].Queue), State: record.Errored, Message: &m}
	index := slices.IndexFunc(c.queues, func(q queueStage) bool { return q.Queue == result.Queue })
	if index < 0 {
		result.Reason = fmt.Sprintf("the channel %s has no queue %q", c.name, in.Queue)
		return result
	}
	q := c.queues[index]
	if err := q.CheckSize(&m); err != nil {
		result.Reason = err.Error()
		return result
	}

	if in.Queue == "" {
		q.StateCharset(&m)
	} else if in.RunsPreQueue {
		q.CorrectCharset(&m)
	}
	result.MetaSet = map[string][]string{}
	r := &recorder{reply: in.Reply, secrets: c.secrets, calls: map[string]int{}}
	q.Stage = r.observe(*q.Stage, &m, result.MetaSet)
	ctx = context.WithValue(ctx, recorderKey{}, r)
	attempt := &stage.Attempt{Message: &m, Hops: in.Hops, Identity: m.TraceID}
	if m.SourceID != "" {
		attempt.Identity = stage.SourceIdentity(q.IDs.Address(c.name, q.Queue), q.IDs.Of(c.source), m.SourceID)
	}
	labels, _ := q.Intake(ctx, attempt, in.Queue == "" || in.RunsPreQueue, q.labeler(in.KeepsKey))
	result.Fields = labels.Fields
	result.Replaced = attempt.State == record.Processed
	if !attempt.Ended() {
		if q.settings.Mode != config.Synchronous {
			m.ID = cmp.Or(in.Message.ID, defaultID)
			attempt.Identity = stage.StoredIdentity(&m)
		}
		q.runUntilSettled(ctx, attempt)
	}
	if !result.Replaced {
		for _, next := range attempt.Successors {
			next.Message.SourceID = "" // as at a hand-over
		}
	}
	result.State = attempt.State
	result.Device = attempt.Device
	result.Key = m.Key
	result.Steps = attempt.Steps
	result.Reason = record.FullReason(attempt.Steps, attempt.Reason)
	result.Restricted = m.Restricted || slices.ContainsFunc(attempt.Steps, func(s record.Step) bool { return s.Restricted })
	result.Sent = r.sent
	result.Split = attempt.Split
	result.Opaque = r.opaque
	result.Successors = slices.Concat(r.fetched, attempt.Successors)
	return result
}

// labeler returns the function that computes the queue's key and fields. A server would retry after a fault of
// the machine. This function reports it as the message's fault, so it never returns an error.
func (q queueStage) labeler(keepsKey bool) stage.Labeler {
	settings := *q.settings
	if keepsKey {
		settings.OrderBy = nil
	}
	return func(ctx context.Context, m *devices.Message) (stage.Labels, error) {
		labels, err := stage.LabelsOf(ctx, &settings, m)
		if err != nil {
			labels.ErrorText = err.Error()
		}
		return labels, nil
	}
}

// observe returns a copy of a stage that reports extra attempts to the recorder. It also adds to set the names
// of the entries in m's metadata that each device changes.
func (r *recorder) observe(s stage.Stage, m *devices.Message, set map[string][]string) *stage.Stage {
	last := m.Meta
	s.Devices = slices.Clone(s.Devices)
	for i := range s.Devices {
		d := &s.Devices[i]
		d.Report = func(_ string, result devices.Result) {
			r.extraAttempt = result.Doubtful && (d.Retries.Attempts == 0 || !result.Transient)
			if result.Outcome != devices.Passed && result.Outcome != devices.Delayed {
				return // the stage undoes its changes
			}
			for name, value := range m.Meta {
				if last[name] != value {
					set[d.Name] = append(set[d.Name], name)
				}
			}
			last = m.Meta
		}
	}
	return &s
}

// runUntilSettled makes attempts until the message is settled or an outage stops it.
func (q queueStage) runUntilSettled(ctx context.Context, attempt *stage.Attempt) {
	delays := map[string]int{}
	for {
		attempt.State = ""
		attempt.Message.Attempt++
		switch q.settings.Mode {
		case config.Batched:
			q.RunBatch(ctx, []*stage.Attempt{attempt}, true, func() bool { return false })
		case config.Synchronous:
			q.Run(ctx, attempt)
			attempt.RefuseDelay()
		default:
			q.Run(ctx, attempt)
		}
		if attempt.State == record.Delayed {
			delays[attempt.Device]++
		}
		if !attempt.State.Waits() || attempt.Cancels > 0 || delays[attempt.Device] > maxDelays {
			return
		}
	}
}
