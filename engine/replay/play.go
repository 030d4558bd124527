package replay

import (
	"context"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/repository"
)

// Why a message is not compared.
const (
	queueGone   = "the queue is not in the new file"
	waiting     = "still waiting"
	erased      = "the body was erased"
	historyNone = "the history was not kept"
	historyCut  = "the history was cut"
	byOperator  = "an operator moved or skipped it"
	gaveUp      = "it was given up after waiting"
	byQueue     = "it expired, or was a duplicate"
)

// A player replays single messages.
type player struct {
	channel   *config.Channel
	rehearsed *rehearsal.Channel
	names     renamer
}

func (p player) play(ctx context.Context, queue string, m *repository.Whole) verdict {
	was, skipped := p.recorded(queue, m)
	if skipped != "" {
		return verdict{skipped: skipped}
	}
	c := p.rehearse(ctx, queue, m, was, "")
	if device := c.unanswered(); device != "" {
		c = p.rehearse(ctx, queue, m, was, device)
	}
	if len(c.result.Opaque) > 0 {
		return verdict{skipped: "the device " + c.result.Opaque[0] + " cannot be rehearsed"}
	}
	v := c.compare()
	if v.skipped == "" && len(v.differences) == 0 {
		v.skipped = c.unsure
	}
	return v
}

// recorded returns the way that a message went, or why that is not known.
func (p player) recorded(queue string, m *repository.Whole) (was *way, skipped string) {
	at, end := place(p.channel, queue), m.Final
	end.Device = p.names.channel.NameOf(end.Device)
	switch {
	case at < 0 || p.channel.Devices[at].Queue == nil:
		return nil, queueGone
	case end.State.Waits():
		return nil, waiting
	case m.Received.Body == nil:
		return nil, erased
	case end.Device == queue:
		return nil, byQueue
	// A stage without devices leaves no history either, and passes every message as it came.
	case end.History == "" && (end.State != repository.Processed || end.Body != nil || p.channel.Devices[at].Queue.History != config.HistoryAll):
		return nil, historyNone
	}
	steps := p.names.update(record.Steps(end.History))
	for _, step := range steps {
		if step.Continues() {
			return nil, byOperator
		}
		switch step.Outcome {
		case record.Omitted:
			return nil, historyCut
		case string(repository.Move):
			return nil, byOperator
		}
	}
	was = &way{state: end.State, device: end.Device, reason: record.FullReason(steps, end.Reason), received: m.Received.Body, final: end.Body, fullSize: int(end.FullSize)}
	if was.final == nil {
		was.final = was.received
	}
	// The steps ahead of the queue in a part's history are those of the whole that it was split from.
	was.follow(queue, slices.DeleteFunc(steps, func(s record.Step) bool { return s.Device != "" && s.Attempt == 0 && !m.Received.Ahead }))
	if was.state == repository.Shelved {
		if n := len(was.visits) - 1; n < 0 || !failed(was.visits[n].Step) {
			return nil, byOperator
		}
		was.state = repository.Errored
	}
	if was.state == repository.Errored && strings.HasPrefix(was.reason, "gave up after ") {
		return nil, gaveUp
	}
	return was, ""
}

// rehearse runs a message with the recorded replies, but for those of the device that is taken to accept it.
func (p player) rehearse(ctx context.Context, queue string, m *repository.Whole, was *way, accepting string) *comparison {
	message := devices.NewMessage(m.Received.Body)
	message.ID, message.TraceID = strconv.FormatInt(m.ID, 10), hex.EncodeToString(m.TraceID[:])
	message.Key, message.SourceID, message.Meta = m.Key, m.SourceID, record.DecodeMeta(m.Received.Meta)
	message.Restricted = m.Restricted
	c := &comparison{channel: p.channel, stored: m, was: was, accepting: accepting, tries: map[string]int{}}
	c.result = p.rehearsed.Run(ctx, rehearsal.Input{
		Queue: queue, Ahead: m.Received.Ahead, Message: message, KeepsKey: usesSourcesKey(p.channel, queue), Hops: m.Hops,
		Reply: func(device string, _ int, _ devices.Sending) devices.StandIn {
			c.tries[device]++
			if i := was.at(device); i >= 0 && device != accepting {
				return was.visits[i].reply(c.tries[device] - 1)
			}
			return devices.StandIn{}
		},
	})
	c.now = &way{state: c.result.State, device: c.result.Device, reason: c.result.Reason, received: m.Received.Body, final: c.result.Message.Body()}
	c.now.follow(queue, c.result.Steps)
	return c
}
