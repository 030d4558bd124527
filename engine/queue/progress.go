package queue

import (
	"bytes"
	"maps"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/repository"
)

// progress returns what is to be stored of a parcel after a try.
func (q *Queue) progress(p *parcel, t *stage.Try) repository.Progress {
	m := t.Message
	next := repository.Progress{
		State: t.State, Device: q.Stage.IDs.Of(t.Device), Reason: t.Reason, DueAt: t.DueAt, Woken: m.Woken, Since: p.stored.Since,
		Attempts: int32(m.Attempt), Resends: t.Resends, Failures: t.Failures, Cancels: t.Cancels, Doubt: t.Doubt, Body: p.stored.Body, Meta: p.stored.Meta,
		Holds:  t.State == repository.Errored && q.holds(p, m.Key),
		Erases: slices.Contains(q.Settings.DeleteBodyOn, string(t.State)), FinalRestricted: m.Restricted,
	}
	if t.Halted {
		next.Attempts = p.stored.Attempts
	}
	if !next.DueAt.IsZero() {
		next.DueAt = earlier(next.DueAt, q.expiry(&next))
	}
	if !bytes.Equal(m.Body(), p.body) {
		next.Body = present(m.Body())
	}
	if !maps.Equal(m.Meta, p.meta) {
		next.Meta = record.EncodeMeta(m.Meta)
	}
	if m.Restricted && next.Body == nil && next.Meta == "" && t.State != repository.Processed {
		// The mark belongs to the stored resume point, so there has to be one.
		next.Meta = record.EncodeMeta(m.Meta)
	}
	keeps := q.keepsHistory(t.State, t.Resends)
	if next.Erases {
		next.History, next.Reason = record.WithoutQuotes(record.Append(p.stored.History, q.summarized(t.Steps)...), t.Reason)
		next.Body, next.Meta = nil, ""
	} else if keeps {
		next.History = record.Append(p.stored.History, t.Steps...)
	}
	if !keeps {
		next.History = ""
	}

	// Nothing resumes from these states, so what they keep is only for viewing.
	if (t.State == repository.Processed || t.State == repository.Filtered) && next.Body != nil {
		limit := 0
		if keeps {
			limit = int(q.Settings.HistoryMaxBytes)
		}
		if len(next.Body) > limit {
			next.FullSize, next.Body = int32(len(next.Body)), next.Body[:limit]
		}
	}
	return next
}

// summarized lets the queue's own reasons to filter, an expiry or a duplicate, outlast the body.
func (q *Queue) summarized(steps []record.Step) []record.Step {
	steps = slices.Clone(steps)
	for i, step := range steps {
		if step.Device == q.Stage.Queue && step.Outcome == string(devices.Filtered) {
			steps[i].Summary = step.Reason
		}
	}
	return steps
}

// keepsHistory reports whether a message in the state keeps its steps, and its body as it left.
func (q *Queue) keepsHistory(state repository.State, resends int32) bool {
	switch q.Settings.History {
	case config.HistoryNone:
		return false
	case config.HistoryErrors:
		return state.Waits() || state == repository.Errored || resends > 0
	}
	return true
}
