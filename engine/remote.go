package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
)

// remoteSource is the source of what other servers send. No device can have this name.
const remoteSource = "(remote)"

var errNotTried = errors.New("an earlier message was not taken")

// ExternalToken returns the token with which another server may feed the queue, or "" if none may.
func (q *Queue) ExternalToken() string { return q.queue.Settings.ExternalAccess.Secret() }

// Receive stores messages from another server in order, past any devices ahead
// of the queue, and as many as the quotas allow. Each must have a source id.
func (q *Queue) Receive(ctx context.Context, messages []*devices.Message) []devices.Verdict {
	return q.receive(ctx, queue.Sender{Source: remoteSource}, messages)
}

func (q *Queue) receive(ctx context.Context, from queue.Sender, messages []*devices.Message) []devices.Verdict {
	if err := q.CheckLoaded(); err != nil {
		return refuseAll(messages, err)
	}
	ctx, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdicts := make([]devices.Verdict, 0, len(messages))
	for most := len(messages); len(verdicts) < len(messages); {
		rest := messages[len(verdicts):]
		got := q.emit(ctx, ctx, from, copies(rest[:min(most, len(rest))]))
		full := slices.IndexFunc(got, func(v devices.Verdict) bool { return errors.Is(v.Err, devices.ErrFull) })
		if full >= 0 && len(got) > 1 {
			// A quota refuses a commit whole, so a batch above it would never get in.
			most = len(got) / 2
			continue
		}
		verdicts = append(verdicts, got...)
		if slices.ContainsFunc(got, func(v devices.Verdict) bool { return v.Err != nil }) {
			untried := devices.Verdict{Err: errNotTried}
			if full >= 0 {
				untried = got[full]
			}
			return append(verdicts, slices.Repeat([]devices.Verdict{untried}, len(rest)-len(got))...)
		}
	}
	return verdicts
}

// copies lets messages be emitted again, since an emitted one belongs to its queue.
func copies(messages []*devices.Message) []*devices.Message {
	fresh := make([]*devices.Message, len(messages))
	for i, m := range messages {
		fresh[i] = new(*m)
		fresh[i].SetBody(m.Body())
	}
	return fresh
}
