package replay

import (
	"context"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
)

// Why a message is not compared.
const (
	skipQueueRemoved = "the queue is not in the new file"
	skipWaiting      = "still waiting"
	skipErased       = "the body was erased"
	skipNoHistory    = "the history was not kept"
	skipOldHistory   = "an earlier version of Sluice recorded its history"
	skipHistoryCut   = "the history was cut"
	skipByOperator   = "an operator moved or skipped it"
	skipGaveUp       = "it was given up after waiting"
	skipByQueue      = "it expired, or was a duplicate"
)

// A replayer replays single messages.
type replayer struct {
	channel   *config.Channel
	rehearsed *rehearsal.Channel
	names     renamer
}

func (p replayer) replay(ctx context.Context, queue string, m *record.Message) verdict {
	was, skipped := p.recorded(queue, m)
	if skipped != "" {
		return verdict{skipped: skipped}
	}
	c := p.rehearse(ctx, queue, m, was, "")
	if device := c.outdatedRefusal(); device != "" {
		c = p.rehearse(ctx, queue, m, was, device)
	}
	if len(c.result.Opaque) > 0 {
		return verdict{skipped: "the device " + c.result.Opaque[0] + " cannot be rehearsed"}
	}
	v := c.compare()
	if v.skipped == "" && len(v.differences) == 0 {
		v.skipped = c.inconclusive
	}
	return v
}

// recorded returns the path that a message took, or the reason why it is not known.
func (p replayer) recorded(queue string, m *record.Message) (was *path, skipped string) {
	at := deviceIndex(p.channel, queue)
	end := m.Progress
	end.Device = p.names.channel.NameOf(end.Device)
	switch {
	case at < 0 || p.channel.Devices[at].Queue == nil:
		return nil, skipQueueRemoved
	case end.State.Waits():
		return nil, skipWaiting
	case m.Body == nil:
		return nil, skipErased
	case end.Device == queue:
		return nil, skipByQueue
	}
	// A stage without devices writes no history either, and passes every message unchanged.
	passedEmptyStage := end.State == record.Processed && end.FinalBody == nil && p.channel.Devices[at].Queue.History == config.HistoryAll
	if end.History == "" && !passedEmptyStage {
		return nil, skipNoHistory
	}
	steps := p.names.update(record.Steps(end.History))
	if record.HasUntyped(steps) {
		return nil, skipOldHistory
	}
	for _, step := range steps {
		if step.Continues {
			return nil, skipByOperator
		}
		switch step.Outcome {
		case record.Omitted:
			return nil, skipHistoryCut
		case string(record.Move):
			return nil, skipByOperator
		}
	}
	was = &path{
		state:    end.State,
		device:   end.Device,
		reason:   record.FullReason(steps, end.Reason),
		received: m.Body,
		final:    end.FinalBody,
		fullSize: int(end.FullSize),
	}
	if was.final == nil {
		was.final = was.received
	}
	// The steps before the queue in a part's history are those of the message that it was split from.
	inherited := func(s record.Step) bool { return s.Device != "" && s.Attempt == 0 && !m.RunsPreQueue }
	for _, step := range steps {
		if inherited(step) && step.Parts > 0 {
			was.splitBy = step.Device
		}
	}
	was.addVisits(slices.DeleteFunc(steps, inherited))
	if was.state == record.Shelved {
		if n := len(was.visits) - 1; n < 0 || !failed(was.visits[n].Step) {
			return nil, skipByOperator
		}
		was.state = record.Errored
	}
	if n := len(was.visits); was.state == record.Errored && n > 0 && was.visits[n-1].GaveUp {
		return nil, skipGaveUp
	}
	return was, ""
}

// rehearse runs a message with the recorded replies, except for the device named by accepting, which is assumed to accept it.
func (p replayer) rehearse(ctx context.Context, queue string, m *record.Message, was *path, accepting string) *comparison {
	c := &comparison{channel: p.channel, stored: m, was: was, accepting: accepting, calls: map[string]int{}}
	c.result = p.rehearsed.Run(ctx, rehearsal.Input{
		Queue: queue, RunsPreQueue: m.RunsPreQueue, Message: m.AsReceived(), KeepsKey: usesSourcesKey(p.channel, queue), Hops: m.Hops,
		Reply: func(device string, _ int, _ devices.Sending) devices.StandIn {
			c.calls[device]++
			if i := was.indexOf(device); i >= 0 && device != accepting {
				return was.visits[i].reply(c.calls[device] - 1)
			}
			return devices.StandIn{}
		},
	})
	c.now = &path{state: c.result.State, device: c.result.Device, reason: c.result.Reason, received: m.Body, final: c.result.Message.Body()}
	c.now.addVisits(c.result.Steps)
	return c
}
