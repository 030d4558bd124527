package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/devicestate"
	"github.com/sluice-engine/sluice/repository/messages"
)

var errEarlierRejected = errors.New("an earlier message with the same key was refused")

// A Caller describes who calls [Queue.Emit].
type Caller struct {
	// Sender identifies where the messages came from, usually the source device.
	// Duplicate source ids are detected for each sender separately.
	Sender record.Sender
	// RunsPreQueue is true if the messages go through the devices before the queue.
	RunsPreQueue bool
	// IsSource is true for the channel's own source.
	IsSource bool
	// MustYield reports whether a reload waits for the call. A file then stops
	// after its next commit, with the verdict [ErrYielded]. It may be nil.
	MustYield func() bool
	// Parent is the id of the message that triggered a [devices.Fetcher], or of the original of an edited copy.
	// Otherwise it is 0.
	Parent int64
	// CanWait says that the caller waits for room under a quota and, in synchronous
	// mode, for the end of an outage. If it is false, the messages are rejected in those two cases.
	CanWait bool
	// IdempotencySalt goes into the idempotency keys of a synchronous queue. It may be empty.
	// Otherwise it must differ when the content differs, as a digest does. A corrected
	// message then gets a new idempotency key, although its source id is the same.
	IdempotencySalt string
	// Fix is set if the call's one message is an edited copy that replaces its original.
	Fix *messages.Fix
	// OnArrival, unless nil, is called before Emit returns for each message that is stored, with the id in its verdict.
	OnArrival func(id string, a Arrival)
}

// An emitCall is one call of [Queue.Emit].
type emitCall struct {
	queue *Queue
	from  Caller
	// began decides the caller's position among those that wait for room.
	began    time.Time
	verdicts []devices.Verdict

	// ready are the groups to be stored next, and indexes has the index of each one's verdict.
	ready   []group
	indexes []int
	// rejectedKeys has the source's key of each message that could not be prepared.
	rejectedKeys map[string]bool
	// failedKeys has the queue's key of each message that has failed in synchronous mode.
	failedKeys map[string]bool
}

// Emit stores messages in order, and returns a verdict for each. It implements [devices.Emit].
// When a verdict has no error the message is durable, and its source may acknowledge it.
//
// ctx bounds the waiting. In synchronous mode workCtx bounds the devices,
// so that a caller who leaves does not interrupt a send.
func (q *Queue) Emit(ctx, workCtx context.Context, from Caller, messages []*devices.Message) []devices.Verdict {
	call := &emitCall{
		queue: q, from: from, began: time.Now(), verdicts: make([]devices.Verdict, len(messages)),
		rejectedKeys: map[string]bool{}, failedKeys: map[string]bool{},
	}
	// Count the memory that the devices' output uses during this call.
	ctx, usage := q.Budget.IntakeOutput.NewUsage(ctx)
	defer usage.Release()
	if from.Fix != nil {
		return []devices.Verdict{q.storeFix(ctx, from, messages[0])}
	}
	for i, m := range messages {
		var err error
		if m.File != nil {
			err = call.storeFile(ctx, workCtx, i, m)
		} else {
			call.prepare(ctx, i, m)
		}
		// If the devices before the queue have filled their share of memory, store before they make more.
		isLast := i == len(messages)-1
		if err == nil && !isLast && !usage.Full() && m.File == nil {
			continue
		}
		if err == nil {
			err = call.flush(ctx, workCtx)
		}
		if err != nil {
			for later := i + 1; later < len(messages); later++ {
				call.verdicts[later].Err = err
			}
			break
		}
		usage.Release()
	}
	call.rememberRepeats(ctx, messages)
	return call.verdicts
}

// rememberRepeats keeps the ids of duplicates remembered, if their source has set [devices.Message.RememberFor].
func (c *emitCall) rememberRepeats(ctx context.Context, messages []*devices.Message) {
	var ids []string
	var longest time.Duration
	for i, m := range messages {
		if c.verdicts[i].Duplicate && m.RememberFor > 0 {
			ids = append(ids, record.IndexText(m.SourceID))
			longest = max(longest, m.RememberFor)
		}
	}
	if len(ids) == 0 {
		return
	}
	q := c.queue
	// This fails only when ctx ends. The next repeat does it then.
	_ = q.retry(ctx, func() error { return devicestate.KeepRemembering(ctx, q.DB, q.ID, c.from.Sender, ids, longest) })
}

// storeFile stores what is ready, and then a file. After an error no later message may be stored.
func (c *emitCall) storeFile(ctx, workCtx context.Context, index int, m *devices.Message) error {
	verdict := devices.Verdict{Err: c.flush(ctx, workCtx)}
	switch {
	case verdict.Err != nil:
	case c.queue.Stage.Streams() && !c.queue.isSynchronous():
		verdict = fileStream{c}.store(ctx, m)
	default:
		// A reload has removed the split since the source was opened.
		m, verdict.Err = withFileAsBody(m, c.queue.Stage.MaxBody)
		if verdict.Err == nil {
			c.prepare(ctx, index, m)
			return nil
		}
	}
	c.verdicts[index] = verdict
	if devices.IsPermanent(verdict.Err) {
		return nil
	}
	return verdict.Err
}

// prepare adds a message to those that are ready, or gives it its error.
func (c *emitCall) prepare(ctx context.Context, index int, m *devices.Message) {
	q := c.queue
	key := m.Key
	if c.rejectedKeys[key] {
		c.verdicts[index].Err = errEarlierRejected
		return
	}
	runsDevices := (c.from.RunsPreQueue && q.Stage.PreQueueCount > 0) || q.isSynchronous()
	if runsDevices {
		// Use a copy, so that the caller's message does not keep the devices' output in memory.
		m = new(*m)
		m.ClearParsedBody()
	}
	items, err := q.intake.prepare(ctx, c.from, m)
	if err != nil {
		c.verdicts[index].Err = err
		if key != "" {
			c.rejectedKeys[key] = true
		}
		return
	}
	if len(items) > 0 {
		c.ready = append(c.ready, items)
		c.indexes = append(c.indexes, index)
	}
}

// flush stores the ready groups, and sets their verdicts. After an error no later message may be stored.
func (c *emitCall) flush(ctx, workCtx context.Context) error {
	groups := c.ready
	indexes := c.indexes
	c.ready = nil
	c.indexes = nil
	if len(groups) == 0 {
		return nil
	}
	if c.from.OnArrival != nil {
		defer c.reportArrivals(cloneGroups(groups), indexes)
	}
	if c.queue.isSynchronous() {
		c.queue.synchronous.processAll(ctx, workCtx, c, groups, indexes)
		return nil
	}
	storedCount, err := c.queue.writer.storeAll(ctx, c.from, c.began, groups)
	for n, index := range indexes {
		if n < storedCount {
			c.verdicts[index] = groups[n][0].verdict
		} else {
			c.verdicts[index].Err = err
		}
	}
	return err
}

// RejectAll gives each of the messages the same error as its verdict.
func RejectAll(messages []*devices.Message, err error) []devices.Verdict {
	return slices.Repeat([]devices.Verdict{{Err: err}}, len(messages))
}
