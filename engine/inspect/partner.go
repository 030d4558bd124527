package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/search"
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
	// TryingLater waits while the messages behind it are sent as probes from time to time.
	TryingLater Situation = "trying_later"
	// TryingOtherKeys has no later message of its own key, and waits for a message of another key to pass.
	TryingOtherKeys Situation = "trying_other_keys"
	// Holding may not be overtaken, because of on_error: hold.
	Holding Situation = "holding"
	// NoAnswer may not be overtaken, because the partner may have it.
	NoAnswer Situation = "no_answer"
	// TriedAhead was sent as a probe, out of order, and now waits for the earlier messages.
	TriedAhead Situation = "tried_ahead"
)

// A PartnerFailure is a message that waits because its device's partner is failing, or may be.
// It is made from what is stored, so it is the same on every node.
type PartnerFailure struct {
	Message   int64
	Device    string
	Situation Situation
	// Since is the time of the message's first failure at the device.
	Since time.Time
	// LastAttempt is the time of its last failure.
	LastAttempt time.Time
	// LastAnswer is the reason of the last failure, or a note that the caller may not see it.
	LastAnswer string
	// NextAttempt is zero while an earlier message, a pause or a hold blocks the message.
	NextAttempt time.Time
	// GiveUpAt is zero unless the device has give_up_after.
	GiveUpAt time.Time

	summary *record.Summary
	// sends says that the device is a destination.
	sends bool
	// queueStopped says that the whole queue is paused, stopped or disabled.
	queueStopped bool
}

// DueBefore reports whether the message's next attempt is due before a time.
func (f *PartnerFailure) DueBefore(t time.Time) bool { return f.summary.DueAt.Before(t) }

// partnerFailure returns nil for a message that does not wait for a partner. o has the obstacles before the message.
func (q explainer) partnerFailure(ctx context.Context, m *record.Summary, o search.Obstacles) (*PartnerFailure, error) {
	device := q.Loaded.Stage.Device(m.Device)
	if device == nil || !m.WaitsForPartner() {
		return nil, nil
	}
	f := &PartnerFailure{
		Message: m.ID, Device: m.Device, Since: m.Doubt.Since, LastAttempt: m.Doubt.At, LastAnswer: q.policy.cause(m.ID, m.Reason),
		GiveUpAt: q.giveUpAt(m), summary: m, sends: device.Sends,
	}
	if o.First >= m.ID && o.KeyPause == nil && o.HeldBy == 0 {
		f.NextAttempt = m.DueAt
	}
	var err error
	f.Situation, err = q.situation(ctx, m, o)
	return f, err
}

func (q explainer) situation(ctx context.Context, m *record.Summary, o search.Obstacles) (Situation, error) {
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
	others, err := search.ReadOtherMessages(ctx, q.db, q.ID, m.ID, m.Key)
	blocksLater := others.LaterOfKey || (o.Strict && others.Later)
	switch {
	case blocksLater && q.Loaded.Stage.HoldsOnError:
		return Holding, err
	case blocksLater:
		return TryingLater, err
	case others.Any && !o.Strict:
		return TryingOtherKeys, err
	}
	return NoOtherMessage, err
}

// giveUpAt returns when give_up_after ends for a message that has failed, or zero.
func (q explainer) giveUpAt(m *record.Summary) time.Time {
	device := q.Loaded.Stage.Device(m.Device)
	if device == nil || device.Retries.GiveUpAfter == 0 || m.Doubt == nil || m.Doubt.Since.IsZero() {
		return time.Time{}
	}
	return m.Doubt.Since.Add(device.Retries.GiveUpAfter)
}

func (q explainer) obstacles(ctx context.Context, m *record.Summary) (search.Obstacles, error) {
	return search.ReadObstacles(ctx, q.db, q.ID, m.ID, m.Key, q.Config().Concurrency == 1)
}

// partnerFailures describes what [engine.FirstFailing] has found in the queue. s is the queue's stored state.
func (q explainer) partnerFailures(ctx context.Context, s *search.QueueStatus, messages []record.Summary) (all []PartnerFailure, err error) {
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
		if len(q.stops(s)) > 0 {
			f.NextAttempt = time.Time{}
			f.queueStopped = true
		}
		all = append(all, *f)
	}
	return all, nil
}

// FailureAt returns the failure at the named device, or nil.
func FailureAt(failures []PartnerFailure, device string) *PartnerFailure {
	if i := slices.IndexFunc(failures, func(f PartnerFailure) bool { return f.Device == device }); i >= 0 {
		return &failures[i]
	}
	return nil
}
