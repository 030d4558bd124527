package stage

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/activity"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/repository"
)

// A batch is messages that go through a stage together, device by device.
// They are named by their places in tries.
type batch struct {
	*Stage
	tries []*Try
	// stoppedAt has, for a key, the message that its later ones must wait for.
	stoppedAt map[string]int
	stopping  func() bool
	// last is the last message that may go on. It moves forward when the devices have made too much of those up to it.
	last  int
	usage *budget.Usage
	// kept is the usage when the present device began.
	kept devices.Size
	// strict says that no later batch starts while a message of this one waits.
	strict bool
	// lastHere is the last message that the present device may get, and waitsInRow counts those that its partner has left waiting.
	lastHere, waitsInRow int
	// firstWaiting is the first message that stays queued.
	firstWaiting int
}

// maxWaitsInRow is how many messages in a row a partner may leave waiting before a strict batch stops at its device.
const maxWaitsInRow = 32

// RunBatch is [Stage.Run] for many messages, in arrival order. Each has its
// own outcome. One that stays queued, or errors and holds its key, halts that
// key's later ones. So does stopping, for all, once it reports true. When what
// a device makes fills the memory of a batch, the rest halt before that device.
// strict says that the queue has one order for all keys. It returns how many messages fitted.
func (s *Stage) RunBatch(ctx context.Context, tries []*Try, strict bool, stopping func() bool) (fitted int) {
	b := &batch{
		Stage: s, tries: tries, stoppedAt: map[string]int{}, stopping: stopping, strict: strict,
		last: len(tries), firstWaiting: len(tries), usage: budget.UsageOf(ctx),
	}
	starts := make([]int, len(tries))
	for i, t := range tries {
		starts[i] = s.begin(t)
		b.heed(i)
	}
	for place := range len(s.Devices) + 1 {
		var here []int
		for i, t := range tries {
			if t.State != "" || starts[i] > place {
				continue
			}
			if place == s.Ahead && t.Unlabelled {
				t.stopAtQueue()
				b.heed(i)
				continue
			}
			here = append(here, i)
		}
		if place < len(s.Devices) {
			b.pass(ctx, &s.Devices[place], here)
		}
	}
	for i, t := range tries {
		// A successor must not reach its queue ahead of an earlier message's.
		if s.end(t); t.Successors != nil && b.stopped(i) {
			*t = *t.Unhanded("")
		}
	}
	return min(b.last+1, len(tries))
}

func (b *batch) pass(ctx context.Context, d *Device, here []int) {
	b.kept = b.usage.Kept()
	b.lastHere, b.waitsInRow = len(b.tries), 0
	switch p := d.Processor.(type) {
	case devices.KeyKeeper:
		for len(here) > 0 {
			here = b.together(ctx, d, p, here)
		}
	case devices.BatchProcessor:
		for _, wave := range b.waves(here) {
			for len(wave) > 0 {
				wave = b.together(ctx, d, p, wave)
			}
		}
	default:
		b.singly(ctx, d, here)
	}
}

func (b *batch) singly(ctx context.Context, d *Device, some []int) {
	for _, i := range some {
		if !b.halts(i, d) {
			result := b.visit(ctx, b.tries[i], d)
			b.heed(i)
			b.sparePartner(i, d, result)
			b.endIfFull(i)
		}
	}
}

// sparePartner keeps the rest of a strict batch from a device whose partner may be down.
func (b *batch) sparePartner(i int, d *Device, result devices.Result) {
	t := b.tries[i]
	if !b.strict || t.State != repository.Queued || !d.blamesPartner(result) {
		b.waitsInRow = 0
		return
	}
	b.waitsInRow++
	// The rest will be needed as probes, which only the first in line can send.
	needsProbes := result.Doubtful && !t.Doubt.MayHaveArrived() && !b.Holds
	// Nothing else keeps messages without a key in order when an outage ends.
	keepsOrder := t.Message.Key == ""
	if i == b.firstWaiting && (needsProbes || keepsOrder) || b.waitsInRow >= maxWaitsInRow {
		b.lastHere = min(b.lastHere, i)
	}
}

// endIfFull makes a message the last, if the present device has made enough for one batch.
func (b *batch) endIfFull(i int) {
	if b.usage.Outgrew(b.kept) {
		b.last = min(b.last, i)
	}
}

// waves deals the messages out so that no wave has two of a key.
func (b *batch) waves(some []int) (waves [][]int) {
	dealt := map[string]int{}
	for _, i := range some {
		key := b.tries[i].Message.Key
		wave := dealt[key]
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		if waves[wave] = append(waves[wave], i); key != "" {
			dealt[key]++
		}
	}
	return waves
}

// together makes one call, and returns the messages that it left undone.
func (b *batch) together(ctx context.Context, d *Device, p devices.BatchProcessor, some []int) (undone []int) {
	if some = slices.DeleteFunc(some, func(i int) bool { return b.halts(i, d) }); len(some) == 0 {
		return nil
	}
	messages, before := make([]*devices.Message, len(some)), make([]devices.Message, len(some))
	for n, i := range some {
		b.tries[i].measure()
		messages[n], before[n] = b.tries[i].Message, b.tries[i].enter(d)
	}
	c := called{began: time.Now()}
	results := make([]devices.Result, len(some))
	if err := b.call(ctx, d, before[0].ID, func(call *activity.Call) {
		copy(results, p.ProcessBatch(call, slices.Clone(messages)))
		for n := range results {
			results[n] = c.blame(ctx, call, d, results[n])
		}
	}); err != nil {
		// One at a time, a panic errors only the message that causes it.
		for n, m := range messages {
			*m = before[n]
		}
		b.singly(ctx, d, some)
		return nil
	}

	broken := map[string]bool{}
	_, inOrder := p.(devices.KeyKeeper)
	doubted := false
	var growth devices.Size
	for n, i := range some {
		key := before[n].Key
		if results[n].Postponed && n > 0 {
			b.last = min(b.last, i-1)
		}
		if broken[key] || results[n].Postponed && n > 0 {
			*messages[n], undone = before[n], append(undone, i)
			continue
		}
		outcome := results[n].Outcome
		broken[key] = key != "" && outcome != devices.Passed && outcome != devices.Filtered && outcome != devices.Delayed
		result := b.conclude(b.tries[i], d, &before[n], results[n], c)
		b.heed(i)
		b.sparePartner(i, d, result)
		if doubted && inOrder && result.Outcome == devices.Passed {
			d.Partner.Passed(nil, time.Now()) // it was sent after that failure
		}
		doubted = doubted || result.Doubtful
		growth += b.tries[i].growth()
	}
	b.usage.Keep(growth)
	b.endIfFull(some[len(some)-1])
	return undone
}

// heed notes whether a message's later ones must wait for it.
func (b *batch) heed(i int) {
	t := b.tries[i]
	if t.State == repository.Queued {
		b.firstWaiting = min(b.firstWaiting, i)
	}
	if key := t.Message.Key; key != "" && !b.stopped(i) && (t.State == repository.Queued || t.State == repository.Errored && b.Holds) {
		b.stoppedAt[key] = i
	}
}

func (b *batch) stopped(i int) bool {
	first, stopped := b.stoppedAt[b.tries[i].Message.Key]
	return stopped && first < i || i > b.last
}

// halts leaves a message queued before a device, if it may not go on.
func (b *batch) halts(i int, d *Device) bool {
	if i <= b.lastHere && !b.stopped(i) && !b.stopping() {
		return false
	}
	t := b.tries[i]
	t.State, t.Device, t.Halted = repository.Queued, d.Name, true
	b.heed(i)
	return true
}
