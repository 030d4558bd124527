package rehearsal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// A message that comes without ids gets these, so that every run sends the same.
const (
	defaultID      = "1"
	defaultTraceID = "00000000000000000000000000000001"
)

// maxDelays ends the rehearsal of a message that one device delays again and again.
const maxDelays = 100

// Input is a message, and where it starts.
type Input struct {
	// Queue is the name of the queue whose stage is run. If it is empty, the message comes
	// from the source: through the devices ahead of the first queue, and then through its stage.
	Queue string
	// Ahead starts a message for a named queue at the devices ahead of it.
	Ahead bool
	// Message is not changed. With a stored message's ids it gets that message's idempotency keys.
	Message *devices.Message
	// KeepsKey leaves the message its key, whatever the queue's order_by.
	KeepsKey bool
	// Hops counts the branches that the message has come through.
	Hops int32
	// Reply gives the stand-in for a device's sendings, which try counts from 1. Nil means success.
	Reply func(device string, try int, s devices.Sending) devices.StandIn
}

// Sent is what a device would have sent, with secrets masked.
type Sent struct {
	Device string
	// ExtraTry says that only doubt about the partner led to this call, which repeats the one before.
	// It is false for the tries that the channel's retry policy gives a 5xx.
	ExtraTry bool
	devices.Sending
}

// Result is how a message left a stage.
type Result struct {
	// Queue is the name of the stage's queue.
	Queue string
	// State is queued after an outage, which ends the rehearsal. It is errored
	// too where a server would refuse the message, or give it back to its source.
	State repository.State
	// Device is where the message stopped, and Reason why.
	Device, Reason string
	// Restricted says that the message or a step is restricted. Any part of the result may then hold a secret that masking misses.
	Restricted bool
	Key        string
	Fields     map[string]string
	Steps      []record.Step
	Sent       []Sent
	// Message is as it left, or as it reached the device that stopped it. Its secrets are not masked.
	Message *devices.Message
	// MetaSet has, for each device that gave entries of the metadata a new value, their names.
	MetaSet map[string][]string
	// Successors were handed to other queues, or fetched into them, and are not followed.
	Successors []stage.Successor
	// Replaced says that the message was split, or set off a fetcher, ahead of the queue. It is
	// processed, though a server would not store it: its successors, in Queue itself, take its place.
	Replaced bool
	// Opaque names the devices that could not be rehearsed, and were taken to pass.
	Opaque []string
}

// Run takes one message through one stage. A retry follows at once, and a delay is noted and passed.
func (c *Channel) Run(ctx context.Context, in Input) Result {
	m := *in.Message
	m.SetBody(m.Body()) // so that it shares no parsed body with the caller's
	m.TraceID, m.SourceID = cmp.Or(m.TraceID, defaultTraceID), repository.Label(m.SourceID)
	m.ID, m.Attempt, m.Woken = "", 0, false
	result := Result{Queue: cmp.Or(in.Queue, c.queues[0].Queue), State: repository.Errored, Message: &m}
	place := slices.IndexFunc(c.queues, func(q rehearsed) bool { return q.Queue == result.Queue })
	if place < 0 {
		result.Reason = fmt.Sprintf("the channel %s has no queue %q", c.name, in.Queue)
		return result
	}
	q := c.queues[place]
	if err := q.CheckSize(&m); err != nil {
		result.Reason = err.Error()
		return result
	}

	result.MetaSet = map[string][]string{}
	r := &run{reply: in.Reply, secrets: c.secrets, tries: map[string]int{}}
	q.Stage = r.watch(*q.Stage, &m, result.MetaSet)
	ctx = context.WithValue(ctx, runKey{}, r)
	t := &stage.Try{Message: &m, Hops: in.Hops, Identity: m.TraceID}
	if m.SourceID != "" {
		t.Identity = stage.SourceIdentity(q.IDs.Address(c.name, q.Queue), q.IDs.Of(c.source), m.SourceID)
	}
	if in.Queue == "" || in.Ahead {
		q.RunAhead(ctx, t)
	}
	if result.Replaced = t.State == repository.Processed; !result.Replaced {
		settings := *q.settings
		if in.KeepsKey {
			settings.OrderBy = nil
		}
		labels, err := queue.LabelsOf(ctx, &settings, &m)
		if err != nil {
			labels.Fault = err.Error()
		}
		result.Fields = labels.Fields
		if labels.Fault != "" && t.State == "" {
			q.Fail(t, q.Queue, labels.Fault)
		}
	}
	if t.State == "" {
		if q.settings.Mode != config.Synchronous {
			m.ID = cmp.Or(in.Message.ID, defaultID)
			t.Identity = stage.StoredIdentity(&m)
		}
		q.finish(ctx, t)
	}
	if !result.Replaced {
		for _, next := range t.Successors {
			next.Message.SourceID = "" // as at a hand-over
		}
	}
	result.State, result.Device, result.Reason, result.Key, result.Steps = t.State, t.Device, t.Reason, m.Key, t.Steps
	result.Reason = record.FullReason(t.Steps, t.Reason)
	result.Restricted = m.Restricted || slices.ContainsFunc(t.Steps, func(s record.Step) bool { return s.Restricted })
	result.Sent, result.Opaque, result.Successors = r.sent, r.opaque, slices.Concat(r.fetched, t.Successors)
	return result
}

// watch returns a copy of a stage that tells the run of extra tries, and notes in set which entries of m's metadata each device sets.
func (r *run) watch(s stage.Stage, m *devices.Message, set map[string][]string) *stage.Stage {
	last := m.Meta
	s.Devices = slices.Clone(s.Devices)
	for i := range s.Devices {
		d := &s.Devices[i]
		d.Report = func(result devices.Result) {
			r.extraTry = result.Doubtful && (d.Retries.Attempts == 0 || !result.Transient)
			if result.Outcome != devices.Passed && result.Outcome != devices.Delayed {
				return // its changes are taken back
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

// finish tries a message until it is settled, or meets an outage.
func (q rehearsed) finish(ctx context.Context, t *stage.Try) {
	delays := map[string]int{}
	for {
		t.State = ""
		t.Message.Attempt++
		switch q.settings.Mode {
		case config.Batched:
			q.RunBatch(ctx, []*stage.Try{t}, true, func() bool { return false })
		case config.Synchronous:
			q.Run(ctx, t)
			t.RefuseDelay()
		default:
			q.Run(ctx, t)
		}
		if t.State == repository.Delayed {
			delays[t.Device]++
		}
		if !t.State.Waits() || t.Cancels > 0 || delays[t.Device] > maxDelays {
			return
		}
	}
}
