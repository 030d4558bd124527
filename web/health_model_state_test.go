package web

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
)

// A partnerMode is what a model's partner does with a call.
type partnerMode string

const (
	partnerUp    partnerMode = "up"
	partnerDown  partnerMode = "down"
	partnerHangs partnerMode = "hangs"
)

type healthMessage struct {
	id, key string
	state   record.State
	// bad says that a partner that is up refuses the message.
	bad bool
	// failed says that its last attempt met an outage, and due that an operator has since asked for a retry.
	failed, due bool
	inFlight    bool
}

// A healthModel is one channel, with one queue and one partner. A retry never comes by itself, so after each step the
// channel comes to rest in a state that the model knows.
type healthModel struct {
	name                       string
	strict, holds, synchronous bool

	partner         partnerMode
	paused, stopped bool
	pausedKeys      map[string]bool
	messages        []*healthMessage

	results map[devices.Outcome]int64
	outage  bool
	// Keys run in no fixed order, so the number of errors since the last pass is known only as a range.
	fewestErrors, mostErrors int
}

func (x *healthModel) where(match func(*healthMessage) bool) []*healthMessage {
	return slices.DeleteFunc(slices.Clone(x.messages), func(m *healthMessage) bool { return !match(m) })
}

func (x *healthModel) inState(state record.State) []*healthMessage {
	return x.where(func(m *healthMessage) bool { return m.state == state })
}

// sharesOrder reports whether two messages cannot run at the same time.
func (x *healthModel) sharesOrder(a, b *healthMessage) bool { return x.strict || a.key == b.key }

// first returns the message whose turn comes first among those that share m's order. It may be m, and is nil if all are paused.
func (x *healthModel) first(m *healthMessage) *healthMessage {
	for _, other := range x.inState(record.Queued) {
		passedOver := x.strict && x.pausedKeys[other.key]
		if x.sharesOrder(m, other) && !passedOver {
			return other
		}
	}
	return nil
}

// heldBy returns the error that holds a message, or nil.
func (x *healthModel) heldBy(m *healthMessage) *healthMessage {
	for _, earlier := range x.messages[:slices.Index(x.messages, m)] {
		if x.holds && earlier.state == record.Errored && earlier.key == m.key {
			return earlier
		}
	}
	return nil
}

func (x *healthModel) hasTurn(m *healthMessage) bool {
	return m.state == record.Queued && !x.pausedKeys[m.key] && x.heldBy(m) == nil && x.first(m) == m
}

// retrying returns the messages that block others by waiting for a retry.
func (x *healthModel) retrying() []*healthMessage {
	return x.where(func(m *healthMessage) bool { return m.failed && x.hasTurn(m) })
}

func (x *healthModel) inFlight() []*healthMessage {
	return x.where(func(m *healthMessage) bool { return m.inFlight })
}

func (x *healthModel) canStart(m *healthMessage) bool {
	laneBusy := slices.ContainsFunc(x.inFlight(), func(other *healthMessage) bool { return x.sharesOrder(m, other) })
	return !x.paused && !x.stopped && !laneBusy && x.hasTurn(m) && (!m.failed || m.due)
}

// run makes every call that can be made.
func (x *healthModel) run() {
	passes, errors := 0, 0
	for {
		ready := x.where(func(m *healthMessage) bool { return m.inFlight && x.partner != partnerHangs })
		ready = append(ready, x.where(x.canStart)...)
		if len(ready) == 0 {
			break
		}
		switch x.call(ready[0]) {
		case devices.Passed:
			passes++
			x.fewestErrors, x.mostErrors = 0, 0
		case devices.Failed:
			errors++
			x.fewestErrors++
			x.mostErrors++
		}
	}
	if passes > 0 && !x.strict {
		x.fewestErrors, x.mostErrors = 0, errors
	}
}

// call returns the partner's answer, which is empty while it hangs.
func (x *healthModel) call(m *healthMessage) (outcome devices.Outcome) {
	m.inFlight = x.partner == partnerHangs
	if m.inFlight {
		return ""
	}
	x.outage = x.partner == partnerDown
	m.failed = x.outage
	m.due = false
	switch {
	case x.outage:
		outcome = devices.Cancelled
	case m.bad:
		outcome = devices.Failed
		m.state = record.Errored
	default:
		outcome = devices.Passed
		m.state = record.Processed
	}
	x.results[outcome]++
	if x.synchronous && outcome != devices.Passed {
		x.messages = x.where(func(other *healthMessage) bool { return other != m })
	}
	return outcome
}

// unhealthy says whether the partner's device must be shown as unhealthy. known is false if either answer is right.
func (x *healthModel) unhealthy() (unhealthy, known bool) {
	waits := x.where(func(m *healthMessage) bool { return m.state == record.Queued && m.failed && !x.pausedKeys[m.key] })
	limit := 5
	if x.synchronous && x.results[devices.Passed] == 0 {
		limit = 1
	} else if x.synchronous {
		limit = 3
	}
	unhealthy = x.outage || len(waits) > 0 || x.fewestErrors >= limit
	return unhealthy, unhealthy || x.mostErrors < limit
}

// blocks lists what keeps the queue's messages from moving, the blocking cause first.
func (x *healthModel) blocks() (kinds []inspect.CauseKind) {
	add := func(kind inspect.CauseKind, applies bool) {
		if applies {
			kinds = append(kinds, kind)
		}
	}
	queued := x.inState(record.Queued)
	add(inspect.ChannelStopped, x.stopped)
	add(inspect.QueuePaused, x.paused)
	add(inspect.SlowCall, len(x.inFlight()) > 0)
	add(inspect.Retrying, len(x.retrying()) > 0)
	add(inspect.KeyHeld, slices.ContainsFunc(queued, func(m *healthMessage) bool { return x.heldBy(m) != nil }))
	add(inspect.KeyPaused, slices.ContainsFunc(queued, func(m *healthMessage) bool { return x.pausedKeys[m.key] }))
	return kinds
}

func (x *healthModel) verdict(unhealthy bool) inspect.Verdict {
	switch {
	case x.stopped:
		return inspect.VerdictStopped
	case unhealthy:
		return inspect.VerdictUnhealthy
	case x.paused:
		return inspect.VerdictPaused
	case len(x.blocks()) > 0:
		return inspect.VerdictStuck
	}
	return inspect.VerdictRunning
}

// reasons maps words to whether the waiting reason of a queued message must have them.
func (x *healthModel) reasons(m *healthMessage) map[string]bool {
	first := x.first(m)
	if first == nil || slices.Index(x.messages, first) > slices.Index(x.messages, m) {
		first = m
	}
	words := map[string]bool{
		"The channel was stopped":  x.stopped,
		"The queue was paused":     x.paused,
		"waiting for its key":      x.pausedKeys[m.key],
		"held behind the errored":  x.heldBy(m) != nil,
		"retrying the device":      first.failed,
		"device partner to finish": len(x.inFlight()) > 0,
		"It is being processed":    false,
	}
	if len(x.inFlight()) > 0 && !first.inFlight && !m.inFlight {
		delete(words, "device partner to finish") // another key's call may be named too
	}
	return words
}
