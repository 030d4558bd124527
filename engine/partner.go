package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

// A Situation is what a message waits for, after an outage or a doubtful failure.
type Situation string

// The situations. In all but the first, Sluice can't tell yet whether the message or the partner is at fault.
const (
	// Outage waits for the device to work again.
	Outage Situation = "outage"
	// UsingAttempts has not used its attempts yet.
	UsingAttempts Situation = "using_attempts"
	// NoOtherMessage waits for another message to pass, and none is queued.
	NoOtherMessage Situation = "no_other_message"
	// TryingLater has the messages behind it tried from time to time.
	TryingLater Situation = "trying_later"
	// TryingOtherKeys has no message behind it, and those of other keys go on.
	TryingOtherKeys Situation = "trying_other_keys"
	// Holding may not be overtaken, because of on_error: hold.
	Holding Situation = "holding"
	// NoAnswer may not be overtaken, because the partner may have it.
	NoAnswer Situation = "no_answer"
	// TriedAhead was tried ahead of its turn, and waits for the earlier messages.
	TriedAhead Situation = "tried_ahead"
)

// A PartnerFailure is a message that waits because its device's partner is failing, or may be.
// It is made from what is stored, so it is the same on every node.
type PartnerFailure struct {
	Message   int64
	Device    string
	Situation Situation
	// Since is the message's first failure at the device, and LastTry its last.
	Since, LastTry time.Time
	// LastAnswer is the reason of the last failure, or a note that the caller may not see it.
	LastAnswer string
	// NextTry is zero while an earlier message, a pause or a hold keeps the message from it.
	NextTry time.Time
	// GiveUpAt is zero unless the device has give_up_after.
	GiveUpAt time.Time

	summary *repository.Summary
	// sends says that the device is a destination, and strict that the message's line is the whole queue.
	sends, strict bool
	// holdsAll says that no other message runs while this one waits. In a batch, those of other keys do.
	holdsAll bool
}

// fault returns the device's fault, given the one that this node has seen, or nil.
func (f *PartnerFailure) fault(seen *Fault) *Fault {
	if seen != nil && seen.Since.Before(f.Since.Add(-time.Second)) {
		return &Fault{f.LastAnswer, seen.Since} // an earlier message failed too, and has left
	}
	return &Fault{f.LastAnswer, f.Since}
}

// waitsForPartner reports whether a message's last try met an outage or a doubtful failure.
func waitsForPartner(m *repository.Summary) bool {
	return m.State == repository.Queued && m.Doubt != nil && !m.Doubt.Since.IsZero() && (m.Doubt.Doubtful || m.Cancels > 0)
}

// partnerFailure returns nil for a message that does not wait for a partner. o is what stands ahead of it.
func (q *Queue) partnerFailure(ctx context.Context, m *repository.Summary, o repository.Obstacles) (*PartnerFailure, error) {
	device := q.queue.Stage.Device(m.Device)
	if device == nil || !waitsForPartner(m) {
		return nil, nil
	}
	f := &PartnerFailure{
		Message: m.ID, Device: m.Device, Since: m.Doubt.Since, LastTry: m.Doubt.At, LastAnswer: lastAnswer(ctx, m),
		GiveUpAt: q.giveUpAt(m), summary: m, sends: device.Sends, strict: o.Strict,
		holdsAll: o.Strict && q.queue.Settings.Mode != config.Batched,
	}
	if o.First >= m.ID && o.KeyPause == nil && o.HeldBy == 0 {
		f.NextTry = m.DueAt
	}
	var err error
	f.Situation, err = q.situation(ctx, m, o)
	return f, err
}

func (q *Queue) situation(ctx context.Context, m *repository.Summary, o repository.Obstacles) (Situation, error) {
	switch {
	case o.First < m.ID:
		return TriedAhead, nil
	case !m.Doubt.Doubtful:
		return Outage, nil
	case m.Doubt.MayHaveArrived():
		return NoAnswer, nil
	case !m.Doubt.IsSuspect():
		return UsingAttempts, nil
	}
	others, err := q.engine.db.Others(ctx, q.queue.ID, m.ID, m.Key)
	blocksLater := others.LaterOfKey || o.Strict && others.Later
	switch {
	case blocksLater && q.queue.Stage.Holds:
		return Holding, err
	case blocksLater:
		return TryingLater, err
	case others.Any && !o.Strict:
		return TryingOtherKeys, err
	}
	return NoOtherMessage, err
}

// giveUpAt returns when give_up_after ends for a message that has failed, or zero.
func (q *Queue) giveUpAt(m *repository.Summary) time.Time {
	device := q.queue.Stage.Device(m.Device)
	if device == nil || device.Retries.GiveUpAfter == 0 || m.Doubt == nil || m.Doubt.Since.IsZero() {
		return time.Time{}
	}
	return m.Doubt.Since.Add(device.Retries.GiveUpAfter)
}

func lastAnswer(ctx context.Context, m *repository.Summary) string {
	if veiled(ctx) {
		return hidden
	}
	return m.Reason
}

func (q *Queue) obstacles(ctx context.Context, m *repository.Summary) (repository.Obstacles, error) {
	return q.engine.db.Obstacles(ctx, q.queue.ID, m.ID, m.Key, q.queue.Settings.Concurrency == 1)
}

// firstFailing returns, for each device of the queues, the first message that waits for its partner.
func (e *Engine) firstFailing(ctx context.Context, queues []*Queue) (map[repository.QueueID][]repository.Summary, error) {
	var addresses []repository.DeviceAddress
	for _, q := range queues {
		if q.gone != nil {
			continue
		}
		for _, d := range q.queue.Stage.Devices {
			addresses = append(addresses, repository.DeviceAddress{Queue: q.queue.ID, Device: d.ID})
		}
	}
	messages, err := e.db.FirstFailing(ctx, addresses)
	byQueue := map[repository.QueueID][]repository.Summary{}
	for _, m := range messages {
		if waitsForPartner(&m) {
			byQueue[m.QueueID] = append(byQueue[m.QueueID], m)
		}
	}
	return byQueue, err
}

// partnerFailures describes what [Engine.firstFailing] has found in the queue. s is the queue's stored state.
func (q *Queue) partnerFailures(ctx context.Context, s *repository.QueueStatus, messages []repository.Summary) (all []PartnerFailure, err error) {
	for _, m := range messages {
		o, err := q.obstacles(ctx, &m)
		if err != nil {
			return nil, err
		}
		f, err := q.partnerFailure(ctx, &m, o)
		if err != nil {
			return nil, err
		}
		if f == nil {
			continue
		}
		if q.stopped(s) != "" {
			f.NextTry = time.Time{}
		}
		all = append(all, *f)
	}
	return all, nil
}

// failureAt returns the failure at the named device, or nil.
func failureAt(failures []PartnerFailure, device string) *PartnerFailure {
	if i := slices.IndexFunc(failures, func(f PartnerFailure) bool { return f.Device == device }); i >= 0 {
		return &failures[i]
	}
	return nil
}

// storesDoubts reports whether a message that fails doubtfully at the device waits in a queue.
func (d *device) storesDoubts() bool {
	var before *config.Queue
	for _, link := range d.channel.devices {
		if link == d {
			break
		}
		if link.Queue != nil {
			before = link.Queue
		}
	}
	return before != nil && before.Mode != config.Synchronous
}
