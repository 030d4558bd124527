package web

import (
	"cmp"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/route"
)

func issuesToJSON(t inspect.Problems) *apitype.Issues {
	if !t.Any() {
		return nil
	}
	return &apitype.Issues{UnhealthyDevices: t.Unhealthy, StuckQueues: t.Stuck, WaitingSince: t.WaitingSince.UTC(), Errors: t.Errors}
}

func channelToJSON(c inspect.ChannelStatus) apitype.Channel {
	return apitype.Channel{
		Name:        c.Name,
		Description: c.Description,
		Version:     c.Version,
		State:       c.State,
		Devices:     route.Map(c.Devices, deviceToJSON),
		Stop:        pauseToJSON(c.Stop),
		Issues:      issuesToJSON(c.Problems()),
		Poll:        pollToJSON(c.Poll),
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
	out.Outcomes = map[devices.Outcome]int64{
		devices.Passed:    d.Passed,
		devices.Filtered:  d.Filtered,
		devices.Cancelled: d.Cancelled,
		devices.Failed:    d.Failed,
		devices.Delayed:   d.Delayed,
	}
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
		Failing: route.Map(q.Failing, partnerFailureToJSON),
	}
	if at := q.OldestWaiting; !at.IsZero() {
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
