package chart

import (
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/humanize"
)

// Label is the node's name, cut to fit its box.
func (b *Box) Label() string {
	name := []rune(b.Name)
	if b.Queue != nil {
		name = []rune(b.ID())
	}
	if len(name) > 20 {
		return string(name[:10]) + "…" + string(name[len(name)-9:])
	}
	return string(name)
}

// Figures are a queue's rate and backlog.
func (b *Box) Figures() string {
	return humanize.Rate(b.Settled) + " · " + humanize.Figure(float64(b.Queue.Counts.Queued+b.Queue.Counts.Delayed)) + " waiting"
}

// A Status is a node's state as a word, and the state whose colour it has.
type Status struct{ Text, Tone string }

// Status returns the node's most serious state.
func (b *Box) Status() Status {
	q := b.Queue
	switch {
	case b.Fault != nil:
		return Status{"unhealthy", "unhealthy"}
	case b.Pause != nil, q != nil && q.Pause != nil:
		return Status{"paused", "paused"}
	case q == nil:
		return Status{Text: b.Type}
	case q.Stop != nil:
		return Status{"stopped", "stopped"}
	case q.IsBlocked() || q.Full || q.Late():
		return Status{"stuck", "held"}
	case q.Counts.Errored > 0:
		return Status{humanize.Count(q.Counts.Errored, "error"), "errored"}
	}
	return Status{"running", "running"}
}

// Label is the edge's rate, if it has one.
func (a *Arrow) Label() string {
	if a.Kind == inspect.Delivery {
		return ""
	}
	return humanize.Rate(a.Rate)
}
