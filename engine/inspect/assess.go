package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository/monitor"
)

const (
	// LateAfter is how long a message may be queued before it calls for attention.
	LateAfter = 5 * time.Minute
	// failingAfterErrors is how many errors in a row make a device unhealthy.
	failingAfterErrors = 5
	// failingAfterReturns is the same for messages that go back to their sender. No list of errors shows those.
	failingAfterReturns = 3
	// refusalLifetime is how long a source's refusals count after the last one. It is short, since anyone can cause them.
	refusalLifetime = time.Hour
)

// ChannelFacts are all that a channel's health depends on. Their texts are as the role may see them.
type ChannelFacts struct {
	Now    time.Time
	Queues []QueueFacts
	// SourcePause is nil unless the channel has a source, and that is paused.
	SourcePause *record.Pause
}

// QueueFacts are the stored state of a queue and of its own devices.
type QueueFacts struct {
	Name              string
	Synchronous, Full bool
	Waits             Waits
	Errored           int64
	// OldestWaiting is when the longest wait of a queued message began, or zero.
	OldestWaiting time.Time
	// Alerts are the queue's open alerts.
	Alerts []telemetry.Alert
	// Devices include the queue itself, in the channel's order.
	Devices []DeviceFacts
}

// DeviceFacts are the stored state of a device.
type DeviceFacts struct {
	Name string
	// Source says that the device is the source, and BeforeQueue that it runs before the message is stored.
	Source, BeforeQueue bool
	telemetry.DeviceRecord
	// Waiting is the first message that waits for the device's partner, or nil.
	Waiting *PartnerFailure
	// PollFault is set while the polls of a source fail.
	PollFault *health.Fault
}

// Assess decides a channel's health. The console, the API, alerts and metrics all show its answer. It does no I/O.
func Assess(facts ChannelFacts) Health {
	var causes []Cause
	for _, q := range facts.Queues {
		var own []Cause
		for _, d := range q.Devices {
			own = append(own, deviceCauses(facts, q, d)...)
		}
		own = append(own, queueCauses(facts.Now, q)...)
		for i := range own {
			own[i].Queue = q.Name
		}
		causes = append(causes, own...)
	}
	slices.SortStableFunc(causes, func(a, b Cause) int { return cmp.Compare(a.Kind.verdict().rank(), b.Kind.verdict().rank()) })
	return Health{Causes: causes}
}

func queueCauses(now time.Time, q QueueFacts) (causes []Cause) {
	for _, wait := range q.Waits {
		if !wait.Harmless {
			wait.Since = q.OldestWaiting
			causes = append(causes, wait)
		}
	}
	if len(causes) == 0 && !q.OldestWaiting.IsZero() && now.Sub(q.OldestWaiting) > LateAfter {
		text := "The queue is behind: a message has waited since " + formatTime(q.OldestWaiting) + "."
		causes = append(causes, Cause{Kind: QueueLate, Since: q.OldestWaiting, Text: text})
	}
	if q.Full {
		causes = append(causes, Cause{Kind: QueueFull, Since: q.OldestWaiting, Text: "The queue is full, so its senders wait or are refused."})
	}
	if q.Errored > 0 {
		causes = append(causes, Cause{Kind: OpenErrors, Errors: q.Errored, Text: fmt.Sprintf("Errored messages: %d.", q.Errored)})
	}
	for _, a := range q.Alerts {
		causes = append(causes, Cause{Kind: OpenAlert, Since: a.OpenedAt, Text: "The alert " + a.Name + " is open."})
	}
	return causes
}

func deviceCauses(facts ChannelFacts, q QueueFacts, d DeviceFacts) (causes []Cause) {
	fault, since := deviceFault(facts.Now, q, d)
	if fault != nil {
		text := fmt.Sprintf("The device %s has been unhealthy since %s: %s", d.Name, formatTime(since), fault.Detail)
		causes = append(causes, Cause{Kind: DeviceUnhealthy, Since: since, Text: text, Fault: fault})
	}
	refusals, refusing := d.openStreak(telemetry.Refusals, facts.Now)
	if refusing && refusals.Failures >= failingAfterReturns && facts.Now.Sub(refusals.LastAt) < refusalLifetime {
		text := fmt.Sprintf("The source %s has refused the last %d messages%s.", d.Name, refusals.Failures, inBrackets(refusals.Cause))
		causes = append(causes, Cause{Kind: SourceRefusing, Since: refusals.Since, Text: text})
	}
	if pause := facts.SourcePause; d.Source && pause != nil {
		causes = append(causes, Cause{Kind: SourcePaused, Since: pause.At, Text: sourcePausedText(d.Name, pause)})
	}
	for i := range causes {
		causes[i].Device = d.Name
		causes[i].atSource = d.Source
	}
	return causes
}

// deviceFault returns why a device is unhealthy and since when, or nil.
func deviceFault(now time.Time, q QueueFacts, d DeviceFacts) (*DeviceFault, time.Time) {
	outage, inOutage := d.openStreak(telemetry.Outages, now)
	errored, erroring := d.openStreak(telemetry.Errors, now)
	summary := "The device " + d.Name + " is unhealthy"
	// A doubtful failure may be the message's own fault. If a queue keeps that message, it counts only while the message waits.
	dependsOnMessage := outage.Doubtful && !q.Synchronous && !d.BeforeQueue
	switch {
	case d.Waiting != nil:
		since := d.Waiting.Since
		if inOutage && outage.Since.Before(since.Add(-time.Second)) {
			since = outage.Since // an earlier message failed too, and has left
		}
		onlyWaiting := !inOutage && len(d.Faults) == 0
		return &DeviceFault{Detail: d.Waiting.LastAnswer, Summary: d.Waiting.AlertSummary(), Waiting: d.Waiting, OnlyWaiting: onlyWaiting}, since
	case d.PollFault != nil:
		return &DeviceFault{Detail: d.PollFault.Cause, Summary: summary + ": its polls fail."}, d.PollFault.Since
	case len(d.Faults) > 0:
		var nodes []string
		for _, f := range d.Faults {
			nodes = append(nodes, f.Node)
		}
		summary += " on " + nodeList(nodes) + "."
		return &DeviceFault{Detail: d.Faults[0].Cause, Summary: summary, Nodes: nodes}, d.Faults[0].Since
	case inOutage && !dependsOnMessage:
		detail := cmp.Or(outage.Cause, "its last call failed")
		return &DeviceFault{Detail: detail, Summary: summary + ": its last call failed.", Streak: &outage}, outage.Since
	case erroring && d.failsEveryMessage(q, errored):
		text := fmt.Sprintf("the last %d messages failed", errored.Failures)
		if errored.Failures == 1 {
			text = "its only message failed"
		}
		return &DeviceFault{Detail: text + inBrackets(errored.Cause), Summary: summary + ": " + text + ".", Streak: &errored}, errored.Since
	}
	return nil, time.Time{}
}

func (d DeviceFacts) failsEveryMessage(q QueueFacts, errored telemetry.Streak) bool {
	if q.Synchronous {
		return errored.Failures >= failingAfterReturns || d.PassedAt.IsZero()
	}
	return errored.Failures >= failingAfterErrors
}

// openStreak returns the device's streak of a kind, and whether no later result on any node has ended it.
func (d DeviceFacts) openStreak(kind telemetry.StreakKind, now time.Time) (streak telemetry.Streak, open bool) {
	streak, found := d.Streaks[kind]
	age := now.Sub(streak.LastAt)
	if !found || age > telemetry.StreakLifetime {
		return streak, false
	}
	if kind == telemetry.Outages {
		return streak, streak.LastAt.After(d.AnsweredAt) || age < monitor.OutageOverlap
	}
	return streak, streak.LastAt.After(d.PassedAt)
}

// nodeList names one or more nodes, as in "the nodes a, b and c".
func nodeList(names []string) string {
	last := len(names) - 1
	if last == 0 {
		return "the node " + names[0]
	}
	return "the nodes " + strings.Join(names[:last], ", ") + " and " + names[last]
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
