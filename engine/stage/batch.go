package stage

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/record"
)

// maxWaitsInRow is how many messages in a row may stay queued because of a
// device's partner, before a strict batch stops calling that device.
const maxWaitsInRow = 32

// A batch is messages that go through a stage together, one device at a time.
// Its fields and methods refer to a message by its index in attempts.
type batch struct {
	*Stage
	attempts []*Attempt
	// strict says that no later batch starts while a message of this one is queued.
	strict bool
	// stopping reports whether the queue is shutting down.
	stopping func() bool
	usage    *budget.Usage

	// keyStoppedAt has, for each stopped key, the message that its later ones must wait for.
	keyStoppedAt map[string]int
	// last is the last message that may continue. It is lowered when the batch runs out of memory.
	last int
	// firstQueued is the first message that stays queued.
	firstQueued int

	// The remaining fields are reset for each device.

	// usageBefore is the memory that was in use before the device's first call.
	usageBefore devices.Size
	// lastForDevice is the last message that the device may be called with.
	lastForDevice int
	// waitsInRow counts the consecutive messages that stay queued because of the device's partner.
	waitsInRow int
}

// RunBatch is [Stage.Run] for several messages, given in arrival order. Each gets its own outcome.
// strict says that the queue keeps all keys in one order.
//
// The engine stops a message, and leaves it queued before its next device, if:
//   - an earlier message of its key stays queued, or is errored and holds the key;
//   - stopping reports true; or
//   - what the devices have made of the earlier messages fills the batch's memory.
//
// RunBatch returns how many of the messages fitted in memory.
func (s *Stage) RunBatch(ctx context.Context, attempts []*Attempt, strict bool, stopping func() bool) (fitted int) {
	b := &batch{
		Stage: s, attempts: attempts, strict: strict, stopping: stopping, usage: budget.UsageOf(ctx),
		keyStoppedAt: map[string]int{}, last: len(attempts), firstQueued: len(attempts),
	}
	starts := make([]int, len(attempts))
	for i, attempt := range attempts {
		starts[i] = s.begin(attempt)
		b.noteState(i)
	}
	for index := range len(s.Devices) + 1 {
		var arrived []int
		for i, attempt := range attempts {
			if attempt.Ended() || starts[i] > index {
				continue
			}
			if index == s.PreQueueCount && attempt.Unlabelled {
				attempt.stopAtQueue()
				b.noteState(i)
				continue
			}
			arrived = append(arrived, i)
		}
		if index < len(s.Devices) {
			b.runAll(ctx, &s.Devices[index], arrived)
		}
	}
	for i, attempt := range attempts {
		s.finish(attempt)
		// A successor must not reach its queue before that of an earlier message.
		if attempt.Successors != nil && b.isBlocked(i) {
			*attempt = *attempt.BeforeHandover("")
		}
	}
	return min(b.last+1, len(attempts))
}

// runAll runs the messages through one device, in as few calls as the device allows.
func (b *batch) runAll(ctx context.Context, d *Device, indexes []int) {
	b.usageBefore = b.usage.Kept()
	b.lastForDevice = len(b.attempts)
	b.waitsInRow = 0
	switch p := d.Processor.(type) {
	case devices.KeyKeeper:
		for len(indexes) > 0 {
			indexes = b.runTogether(ctx, d, p, indexes)
		}
	case devices.BatchProcessor:
		for _, group := range b.groupsOfDistinctKeys(indexes) {
			for len(group) > 0 {
				group = b.runTogether(ctx, d, p, group)
			}
		}
	default:
		b.runOneByOne(ctx, d, indexes)
	}
}

func (b *batch) runOneByOne(ctx context.Context, d *Device, indexes []int) {
	for _, i := range indexes {
		if b.mustHalt(i) {
			b.leaveQueued(i, d)
			continue
		}
		result := b.runDevice(ctx, b.attempts[i], d)
		b.noteState(i)
		b.stopIfPartnerDown(i, d, result)
		b.stopIfMemoryFull(i)
	}
}

// groupsOfDistinctKeys divides the messages so that no group has two of one key.
// A key's first message goes in the first group, its second in the second, and so on.
func (b *batch) groupsOfDistinctKeys(indexes []int) (groups [][]int) {
	countByKey := map[string]int{}
	for _, i := range indexes {
		key := b.attempts[i].Message.Key
		group := countByKey[key]
		if group == len(groups) {
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
		if key != "" {
			countByKey[key]++
		}
	}
	return groups
}

// runTogether calls ProcessBatch once, and returns the messages that the device did not process.
func (b *batch) runTogether(ctx context.Context, d *Device, p devices.BatchProcessor, candidates []int) (unprocessed []int) {
	var indexes []int
	for _, i := range candidates {
		if b.mustHalt(i) {
			b.leaveQueued(i, d)
		} else {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) == 0 {
		return nil
	}

	messages := make([]*devices.Message, len(indexes))
	before := make([]devices.Message, len(indexes))
	for n, i := range indexes {
		b.attempts[i].measureMemory()
		messages[n] = b.attempts[i].Message
		before[n] = b.attempts[i].prepareFor(d)
	}
	info := callInfo{began: time.Now()}
	results := make([]devices.Result, len(indexes))
	err := b.call(ctx, d, before[0].ID, func(call *activity.Call) {
		copy(results, p.ProcessBatch(call, slices.Clone(messages)))
		for n := range results {
			results[n] = info.classifyFailure(ctx, call, d, results[n])
		}
	})
	if err != nil {
		// Repeat the messages one by one, so that a panic fails only the message that causes it.
		for n, m := range messages {
			*m = before[n]
		}
		b.runOneByOne(ctx, d, indexes)
		return nil
	}
	return b.applyResults(d, indexes, before, results, info)
}

// applyResults applies the results of one ProcessBatch, and returns the messages that the device did not process.
// before has the messages as they were before the call.
func (b *batch) applyResults(d *Device, indexes []int, before []devices.Message, results []devices.Result, info callInfo) (unprocessed []int) {
	_, sendsInOrder := d.Processor.(devices.KeyKeeper)
	failedKeys := map[string]bool{}
	afterDoubtful := false
	var growth devices.Size
	for n, i := range indexes {
		attempt := b.attempts[i]
		key := before[n].Key
		// If the first message could be postponed, the batch would make no progress.
		postponed := results[n].Postponed && n > 0
		if postponed {
			b.last = min(b.last, i-1)
		}
		if postponed || failedKeys[key] {
			*attempt.Message = before[n]
			unprocessed = append(unprocessed, i)
			continue
		}

		outcome := results[n].Outcome
		succeeded := outcome == devices.Passed || outcome == devices.Filtered || outcome == devices.Delayed
		failedKeys[key] = key != "" && !succeeded
		result := b.applyResult(attempt, d, &before[n], results[n], info)
		b.noteState(i)
		b.stopIfPartnerDown(i, d, result)
		if afterDoubtful && sendsInOrder && result.Outcome == devices.Passed {
			// This message was sent after the doubtful failure, so it shows that the partner works.
			d.Partner.RecordSuccess(nil, time.Now())
		}
		afterDoubtful = afterDoubtful || result.Doubtful
		growth += attempt.memoryGrowth()
	}
	b.usage.EndCall(growth)
	b.stopIfMemoryFull(indexes[len(indexes)-1])
	return unprocessed
}

// stopIfPartnerDown keeps the rest of a strict batch away from a device whose partner may be down.
func (b *batch) stopIfPartnerDown(i int, d *Device, result devices.Result) {
	attempt := b.attempts[i]
	if !b.strict || attempt.State != record.Queued || !d.mayBePartnerFault(result) {
		b.waitsInRow = 0
		return
	}
	b.waitsInRow++
	// The later messages will be needed as probes. Probes are sent only for the first queued message.
	needsProbes := result.Doubtful && !attempt.Doubt.MayHaveArrived() && !b.HoldsOnError
	// If the outage ended during the batch, later messages without a key would overtake this one.
	mayBeOvertaken := attempt.Message.Key == ""
	stopsAtOnce := i == b.firstQueued && (needsProbes || mayBeOvertaken)
	if stopsAtOnce || b.waitsInRow >= maxWaitsInRow {
		b.lastForDevice = min(b.lastForDevice, i)
	}
}

// stopIfMemoryFull ends the batch after message i, if the current device has filled the batch's memory.
func (b *batch) stopIfMemoryFull(i int) {
	if b.usage.FullSince(b.usageBefore) {
		b.last = min(b.last, i)
	}
}

// noteState must follow each change of a message's state. It records whether later messages must wait for this one.
func (b *batch) noteState(i int) {
	attempt := b.attempts[i]
	queued := attempt.State == record.Queued
	if queued {
		b.firstQueued = min(b.firstQueued, i)
	}
	holdsKey := attempt.State == record.Errored && b.HoldsOnError
	key := attempt.Message.Key
	if key != "" && !b.isBlocked(i) && (queued || holdsKey) {
		b.keyStoppedAt[key] = i
	}
}

// isBlocked reports whether a message must wait for an earlier one of its key, or did not fit in memory.
func (b *batch) isBlocked(i int) bool {
	first, keyStopped := b.keyStoppedAt[b.attempts[i].Message.Key]
	return (keyStopped && first < i) || i > b.last
}

// mustHalt reports whether the current device must not be called with a message.
func (b *batch) mustHalt(i int) bool {
	return i > b.lastForDevice || b.isBlocked(i) || b.stopping()
}

// leaveQueued stops a message before a device, where it will resume.
func (b *batch) leaveQueued(i int, d *Device) {
	b.attempts[i].stopAt(d.Name)
	b.noteState(i)
}
