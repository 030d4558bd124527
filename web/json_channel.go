package web

import (
	"cmp"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/repository"
)

type channelJSON struct {
	Name        string              `json:"name"`
	Description string              `json:"description"`
	Version     string              `json:"version"`
	State       engine.ChannelState `json:"state"`
	Devices     []deviceJSON        `json:"devices"`
	Stop        *pauseJSON          `json:"stop,omitempty"`
	Trouble     *troubleJSON        `json:"trouble,omitempty"`
}

type troubleJSON struct {
	UnhealthyDevices int       `json:"unhealthy_devices"`
	StuckQueues      int       `json:"stuck_queues"`
	WaitingSince     time.Time `json:"waiting_since,omitzero"`
	Errors           int64     `json:"errors"`
}

func troubleToJSON(t engine.Trouble) *troubleJSON {
	if !t.Any() {
		return nil
	}
	return &troubleJSON{t.Unhealthy, t.Stuck, t.WaitingSince.UTC(), t.Errors}
}

func channelToJSON(c engine.ChannelStatus) channelJSON {
	return channelJSON{c.Name, c.Description, c.Version, c.State, each(c.Devices, deviceToJSON), pauseToJSON(c.Stop), troubleToJSON(c.Trouble())}
}

type deviceJSON struct {
	Name     string                    `json:"name"`
	Type     string                    `json:"type"`
	Role     devices.Role              `json:"role"`
	Summary  string                    `json:"summary"`
	Healthy  bool                      `json:"healthy"`
	Fault    *faultJSON                `json:"fault,omitempty"`
	Pause    *pauseJSON                `json:"pause,omitempty"`
	Outcomes map[devices.Outcome]int64 `json:"outcomes,omitempty"`
	Queue    *queueJSON                `json:"queue,omitempty"`
}

type faultJSON struct {
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
}

func deviceToJSON(d engine.DeviceStatus) deviceJSON {
	out := deviceJSON{Name: d.Name, Type: d.Type, Role: cmp.Or(d.Role, "queue"), Summary: d.Summary, Healthy: d.Fault == nil, Pause: pauseToJSON(d.Pause)}
	if d.Fault != nil {
		out.Fault = &faultJSON{d.Fault.Cause, d.Fault.Since.UTC()}
	}
	if d.Queue != nil {
		out.Queue = queueToJSON(d.Queue)
		return out
	}
	out.Outcomes = map[devices.Outcome]int64{
		devices.Passed: d.Passed, devices.Filtered: d.Filtered, devices.Cancelled: d.Cancelled, devices.Failed: d.Failed, devices.Delayed: d.Delayed,
	}
	return out
}

type queueJSON struct {
	Channel       string                     `json:"channel"`
	Name          string                     `json:"name"`
	Mode          config.Mode                `json:"mode"`
	Concurrency   int                        `json:"concurrency"`
	Fields        []string                   `json:"fields"`
	Counts        map[repository.State]int64 `json:"counts"`
	WaitingBytes  int64                      `json:"waiting_bytes"`
	Paused        bool                       `json:"paused"`
	Pause         *pauseJSON                 `json:"pause,omitempty"`
	WaitingReason string                     `json:"waiting_reason"`
	BlockedBy     string                     `json:"blocked_by,omitempty"`
	Failing       []partnerFailureJSON       `json:"failing"`
	Stop          *pauseJSON                 `json:"stop,omitempty"`
	Owner         string                     `json:"owner"`
	NextDueAt     time.Time                  `json:"next_due_at,omitzero"`
	Disabled      bool                       `json:"disabled"`
	Full          bool                       `json:"full"`
	Gone          bool                       `json:"gone"`
	HeldKeys      int                        `json:"held_keys"`
	PausedKeys    int                        `json:"paused_keys"`
	Returned      int64                      `json:"returned"`

	OldestWaitingAt      time.Time `json:"oldest_waiting_at,omitzero"`
	OldestWaitingSeconds float64   `json:"oldest_waiting_seconds"`
}

type pauseJSON struct {
	At     time.Time `json:"at"`
	By     string    `json:"by"`
	Reason string    `json:"reason"`
}

func pauseToJSON(p *repository.Pause) *pauseJSON {
	if p == nil {
		return nil
	}
	return &pauseJSON{p.At.UTC(), p.By, p.Reason}
}

func queueToJSON(q *engine.QueueStatus) *queueJSON {
	out := &queueJSON{
		Channel: q.Channel, Name: q.Name, Mode: q.Mode, Concurrency: q.Concurrency, Fields: append([]string{}, q.Fields...),
		Counts: map[repository.State]int64{}, WaitingBytes: q.Counts.Bytes,
		Paused: q.Pause != nil, Pause: pauseToJSON(q.Pause), WaitingReason: q.WaitingReason, Owner: q.Owner, NextDueAt: q.NextDue.UTC(),
		Disabled: q.Disabled, Gone: q.Gone, Full: q.Full, HeldKeys: q.HeldKeys, PausedKeys: q.PausedKeys, Returned: q.Counts.Returned,
		Failing: each(q.Failing, partnerFailureToJSON),
	}
	if at := q.OldestWaiting; !at.IsZero() {
		out.OldestWaitingAt, out.OldestWaitingSeconds = at.UTC(), max(time.Since(at), 0).Round(time.Millisecond).Seconds()
	}
	if out.Stop = pauseToJSON(q.Stop); q.Blocker != nil {
		out.BlockedBy = formatID(q.Blocker.ID)
	}
	for _, state := range repository.States() {
		out.Counts[state] = q.Counts.Of(state)
	}
	return out
}
