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

// Status returns the node's verdict. For one that is running it gives its errors, or its type if it is no queue.
func (b *Box) Status() Status {
	health := b.Health
	if b.Queue != nil {
		health = b.Queue.Health
	}
	verdict := string(health.Verdict())
	switch {
	case health.Verdict() != inspect.VerdictRunning:
		return Status{verdict, verdict}
	case b.Queue == nil:
		return Status{Text: b.Type}
	case b.Queue.Counts.Errored > 0:
		return Status{humanize.Count(b.Queue.Counts.Errored, "error"), "errored"}
	}
	return Status{verdict, verdict}
}

// Label is the edge's rate, if it has one.
func (a *Arrow) Label() string {
	if a.Kind == inspect.Delivery {
		return ""
	}
	return humanize.Rate(a.Rate)
}
