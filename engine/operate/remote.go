package operate

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/queue"
	"github.com/sluice-engine/sluice/internal/record"
)

var errNotTried = errors.New("an earlier message was not taken")

// ExternalToken returns the token with which another server may feed the queue, or "" if none may.
func (q *Queue) ExternalToken() string { return q.Config().ExternalAccess.Secret() }

// Receive stores messages from another server in order, past any devices
// before the queue, and as many as the quotas allow. Each must have a source id.
func (q *Queue) Receive(ctx context.Context, messages []*devices.Message) []devices.Verdict {
	return q.receive(ctx, queue.Caller{Sender: record.RemoteServer}, messages)
}

func (q *Queue) receive(ctx context.Context, from queue.Caller, messages []*devices.Message) []devices.Verdict {
	if err := q.CheckLoaded(); err != nil {
		return queue.RejectAll(messages, err)
	}
	ctx, cancel := context.WithTimeout(ctx, enqueueTimeout)
	defer cancel()
	verdicts := make([]devices.Verdict, 0, len(messages))
	maxBatch := len(messages)
	for len(verdicts) < len(messages) {
		rest := messages[len(verdicts):]
		got := q.Loaded.Submit(ctx, ctx, from, copies(rest[:min(maxBatch, len(rest))]))
		full := slices.IndexFunc(got, func(v devices.Verdict) bool { return errors.Is(v.Err, devices.ErrFull) })
		if full >= 0 && len(got) > 1 {
			// A quota refuses a whole commit, so a batch that is larger than the quota would never fit.
			maxBatch = len(got) / 2
			continue
		}
		noteReceived(ctx, got)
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

// copies returns copies to emit. A queue owns an emitted message, and the originals may be needed for another attempt.
func copies(messages []*devices.Message) []*devices.Message {
	fresh := make([]*devices.Message, len(messages))
	for i, m := range messages {
		fresh[i] = new(*m)
		fresh[i].ClearParsedBody()
	}
	return fresh
}
