package web

import (
	"cmp"
	"time"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

func issuesToJSON(h inspect.Health) *apitype.Issues {
	if !h.NeedsAttention() {
		return nil
	}
	p := h.Problems()
	return &apitype.Issues{UnhealthyDevices: p.Unhealthy, StuckQueues: p.Stuck, WaitingSince: p.WaitingSince.UTC(), Errors: p.Errors}
}

func healthToJSON(h inspect.Health) apitype.Health {
	return apitype.Health{Verdict: h.Verdict(), Causes: route.Map(h.Causes, causeToJSON)}
}

func causeToJSON(c inspect.Cause) apitype.Cause {
	out := apitype.Cause{Kind: c.Kind, Queue: c.Queue, Device: c.Device, Text: c.Text, Since: c.Since.UTC()}
	if c.Blocker != nil {
		out.BlockedBy = formatID(c.Blocker.ID)
	}
	return out
}

func channelToJSON(c inspect.ChannelStatus) apitype.Channel {
	return apitype.Channel{
		Name:         c.Name,
		Description:  c.Description,
		Version:      c.Version,
		State:        c.State,
		Devices:      route.Map(c.Devices, deviceToJSON),
		Stop:         pauseToJSON(c.Stop),
		Issues:       issuesToJSON(c.Health),
		Health:       healthToJSON(c.Health),
		CountedSince: c.CountedSince.UTC(),
		Poll:         pollToJSON(c.Poll),
	}
}

func deviceToJSON(d inspect.DeviceStatus) apitype.Device {
	out := apitype.Device{
		Name:    d.Name,
		Type:    d.Type,
		Role:    cmp.Or(d.Role, "queue"),
		Summary: d.Summary,
		Healthy: d.Fault == nil,
		Pause:   pauseToJSON(d.Pause),
	}
	if d.Fault != nil {
		out.Fault = &apitype.Fault{Cause: d.Fault.Cause, Since: d.Fault.Since.UTC()}
	}
	if d.Queue != nil {
		out.Queue = queueToJSON(d.Queue)
		return out
	}
	out.Outcomes = d.ByOutcome()
	return out
}

func pauseToJSON(p *record.Pause) *apitype.Pause {
	if p == nil {
		return nil
	}
	return &apitype.Pause{At: p.At.UTC(), By: p.By, Reason: p.Reason}
}

func queueToJSON(q *inspect.QueueStatus) *apitype.Queue {
	out := &apitype.Queue{
		Channel: q.Channel, Name: q.Name, Mode: q.Mode, Concurrency: q.Concurrency, Fields: append([]string{}, q.Fields...),
		Counts: map[record.State]int64{}, WaitingBytes: q.Counts.Bytes,
		Paused: q.Pause != nil, Pause: pauseToJSON(q.Pause), WaitingReason: q.WaitingReason, Owner: q.Owner, NextDueAt: q.NextDue.UTC(),
		Disabled: q.Disabled, Orphaned: q.Orphaned, Full: q.Full, HeldKeys: q.HeldKeys, PausedKeys: q.PausedKeys, Returned: q.Counts.Returned,
		Failing: route.Map(q.Failing, partnerFailureToJSON), Health: healthToJSON(q.Health),
	}
	if at := q.HeadReceivedAt; !at.IsZero() {
		out.OldestWaitingAt = at.UTC()
		out.OldestWaitingSeconds = max(time.Since(at), 0).Round(time.Millisecond).Seconds()
	}
	out.Stop = pauseToJSON(q.Stop)
	if q.Blocker != nil {
		out.BlockedBy = formatID(q.Blocker.ID)
	}
	for _, state := range record.States() {
		out.Counts[state] = q.Counts.Of(state)
	}
	return out
}

func partnerFailureToJSON(f inspect.PartnerFailure) apitype.PartnerFailure {
	return apitype.PartnerFailure{
		MessageID: formatID(f.Message), Device: f.Device, Situation: f.Situation, Explanation: f.Explanation(), LastAnswer: f.LastAnswer,
		Since: f.Since.UTC(), LastTryAt: f.LastAttempt.UTC(), NextTryAt: f.NextAttempt.UTC(), GiveUpAt: f.GiveUpAt.UTC(),
	}
}
