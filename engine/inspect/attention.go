package inspect

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// A Verdict sums up the health of a channel or a queue in a word.
type Verdict string

// The verdicts. If several apply, the first in this list is given.
const (
	VerdictStopped   Verdict = "stopped"
	VerdictUnhealthy Verdict = "unhealthy"
	VerdictPaused    Verdict = "paused"
	VerdictDisabled  Verdict = "disabled"
	VerdictStuck     Verdict = "stuck"
	VerdictRefusing  Verdict = "refusing"
	// VerdictRunning is also that of a channel whose only problems are errored messages and open alerts.
	VerdictRunning Verdict = "running"
)

func (v Verdict) rank() int {
	return slices.Index([]Verdict{
		VerdictStopped, VerdictUnhealthy, VerdictPaused, VerdictDisabled, VerdictStuck, VerdictRefusing, VerdictRunning,
	}, v)
}

func (k CauseKind) verdict() Verdict {
	switch k {
	case ChannelStopped:
		return VerdictStopped
	case DeviceUnhealthy:
		return VerdictUnhealthy
	case QueuePaused, SourcePaused:
		return VerdictPaused
	case QueueDisabled:
		return VerdictDisabled
	case SourceRefusing:
		return VerdictRefusing
	case OpenErrors, OpenAlert:
		return VerdictRunning
	}
	return VerdictStuck
}

// Health is the answer of [Assess].
type Health struct {
	// Causes are all the reasons why the channel needs attention, the most serious first.
	Causes []Cause
}

// NeedsAttention reports whether there is any cause.
func (h Health) NeedsAttention() bool { return len(h.Causes) > 0 }

// Verdict returns that of the most serious cause.
func (h Health) Verdict() Verdict {
	if len(h.Causes) == 0 {
		return VerdictRunning
	}
	return h.Causes[0].Kind.verdict()
}

// IsStuck reports whether a queue cannot move, is full or is late, on purpose or not.
func (h Health) IsStuck() bool {
	return slices.ContainsFunc(h.Causes, func(c Cause) bool { return c.Kind.BlocksQueue() })
}

// OfQueue returns the health of one queue, with the devices that its messages pass. The source is not one of those.
func (h Health) OfQueue(name string) Health {
	return h.filter(func(c Cause) bool { return c.Queue == name && !c.atSource })
}

// OfDevice returns the health of one device.
func (h Health) OfDevice(name string) Health {
	return h.filter(func(c Cause) bool { return c.Device == name })
}

func (h Health) filter(keep func(Cause) bool) Health {
	return Health{Causes: slices.DeleteFunc(slices.Clone(h.Causes), func(c Cause) bool { return !keep(c) })}
}

// state returns the verdict as one of the four states that a channel can have.
func (h Health) state() ChannelState {
	switch h.Verdict() {
	case VerdictStopped:
		return Stopped
	case VerdictUnhealthy:
		return Unhealthy
	case VerdictPaused:
		return Paused
	}
	return Running
}

// Problems counts the causes of a channel's health.
type Problems struct {
	// Unhealthy counts devices, Refusing sources, and Stuck the queues that are blocked, full or late.
	Unhealthy, Refusing, Stuck int
	// WaitingSince is when the longest wait in a stuck queue began, or zero.
	WaitingSince time.Time
	// Errors counts the messages that are errored.
	Errors int64
}

// Problems counts the causes.
func (h Health) Problems() (p Problems) {
	stuck := map[string]bool{}
	for _, c := range h.Causes {
		p.Errors += c.Errors
		switch {
		case c.Kind == DeviceUnhealthy:
			p.Unhealthy++
		case c.Kind == SourceRefusing:
			p.Refusing++
		case c.Kind.BlocksQueue():
			stuck[c.Queue] = true
			if !c.Since.IsZero() && (p.WaitingSince.IsZero() || c.Since.Before(p.WaitingSince)) {
				p.WaitingSince = c.Since
			}
		}
	}
	p.Stuck = len(stuck)
	return p
}

// Rank sorts the channels by how much attention they need: by unhealthy devices, by a source that refuses everything, by the
// oldest stuck message, and then by errors. Errors are compared by their power of two, so that small changes do not reorder
// the list.
func Rank(channels []ChannelStatus) {
	now := time.Now()
	weights := make(map[string][]int64, len(channels))
	for _, c := range channels {
		p := c.Problems()
		waited := now.Sub(cmp.Or(p.WaitingSince, now))
		weight := []int64{int64(p.Unhealthy), int64(p.Refusing), int64(waited), int64(p.Stuck), int64(bits.Len64(uint64(p.Errors)))}
		if c.NeedsAttention() {
			weight = append(weight, 1)
		}
		weights[c.Name] = weight
	}
	slices.SortStableFunc(channels, func(a, b ChannelStatus) int { return slices.Compare(weights[b.Name], weights[a.Name]) })
}
