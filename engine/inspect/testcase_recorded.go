package inspect

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

// addReplies adds what the partners of a channel's devices answered to one message.
func (c *TestCase) addReplies(all map[string]cases.Replies, m *Message, channel *engine.Channel) {
	if len(m.History) == 0 && m.Attempts > 0 && len(channel.OpenDevices) > 1 {
		c.note("Message %d has no history, so any partner is taken to accept it.", m.ID)
	}
	otherVersion := func(s record.Step) bool { return s.Version != "" && s.Version != channel.Version }
	if m.Attempts > 0 && slices.ContainsFunc(m.History, otherVersion) {
		c.note("The channel %s has changed since it ran this message, so the test may fail.", channel.Name)
	}
	if record.HasUntyped(m.History) {
		c.note("An earlier version of Sluice recorded message %d, "+
			"so the test lacks the status and the body of each reply. Check the replies.", m.ID)
	}
	for _, d := range channel.OpenDevices {
		if _, sends := d.Config.(devices.Rehearser); !sends {
			continue
		}
		name := c.deviceName(channel, d.Name)
		attempts := lastAttempts(m, d.Name)
		for i, index := range attempts {
			step := m.History[index]
			// In a test a refusal is permanent, so it can represent only the last attempt.
			if status := step.Exchange.ReplyStatus(); status != 0 || i == len(attempts)-1 {
				all[name] = append(all[name], c.reply(step, status))
			}
		}
	}
}

// deviceName returns the name by which the test refers to a device.
func (c *TestCase) deviceName(channel *engine.Channel, device string) string {
	if channel.Name != c.Channel {
		return channel.Name + "/" + device
	}
	return device
}

// lastAttempts returns the indexes of a device's passes and failures since the last requeue that reached it.
// It leaves out those from before the message last started from the top.
func lastAttempts(m *Message, device string) (attempts []int) {
	requeued := false
	for i, step := range m.History {
		switch {
		case step.From == record.FromReceived:
			attempts = nil
		case step.Device != "" && step.Attempt == 0 && !m.RunsPreQueue:
			// The step belongs to the message that was split.
		case step.Device == "":
			if step.Outcome == string(record.Requeue) {
				requeued = true
			}
		case step.Device == device && step.Outcome != string(devices.Cancelled):
			if requeued {
				attempts = nil
				requeued = false
			}
			attempts = append(attempts, i)
		}
	}
	return attempts
}

func (c *TestCase) reply(step record.Step, status int) cases.Reply {
	reply := cases.Reply{Status: status}
	switch {
	case status != 0 && step.Exchange.Reply != "":
		reply.Content = cases.ContentOf([]byte(step.Exchange.Reply))
		if step.Exchange.Protocol == devices.MLLP {
			reply.Status = 0 // the body has the code
		}
	// A device whose own template or jq has failed has asked its partner nothing.
	case status == 0 && step.Has(devices.Failed) && !step.ProgramFailed:
		reply.Refusal = step.Reason
	}
	if status != 0 {
		reply.Headers = maps.Clone(step.Exchange.ReplyHeaders)
		maps.DeleteFunc(reply.Headers, func(_, value string) bool { return value == "" })
	}
	if status != 0 && (step.Exchange.Cut || strings.ContainsRune(step.Exchange.Reply, utf8.RuneError)) {
		c.note("The reply to %s was not kept whole.", step.Device)
	}
	return reply
}

// expect returns the most severe outcome among a message's hops, as [cases.Expect] defines it.
func (c *TestCase) expect(hops []*Message, complete bool) cases.Expect {
	assume := func(why string, args ...any) cases.Expect {
		c.note(why+", so the outcome under expect is not a recorded one. Check it.", args...)
		return cases.Expect{Outcome: string(record.Processed)}
	}
	if !complete {
		return assume("The message led to %d or more others", maxTraceMessages)
	}
	severity := map[record.State]int{record.Filtered: 1, record.Errored: 2, record.Shelved: 2}
	end := hops[0]
	for _, m := range hops {
		switch {
		case m.State.Waits():
			return assume("Message %d is still %s", m.ID, m.State)
		case m.Device == m.Queue, endedByOperator(m):
			return assume("An operator or the queue itself ended message %d", m.ID)
		case severity[m.State] > severity[end.State]:
			end = m
		}
	}
	reason := expectedReason(end)
	summarized := slices.ContainsFunc(end.History, func(s record.Step) bool {
		return (s.Restricted || s.Erased) && s.Reason == end.Reason && !s.ReasonHasNoMessageData
	})
	if summarized {
		reason = "" // a summary would not match the full reason that the test gets
	}
	switch end.State {
	case record.Processed:
		return cases.Expect{Outcome: string(end.State)}
	case record.Filtered:
		return cases.Expect{Outcome: string(end.State), Reason: reason}
	}
	return cases.Expect{Outcome: string(record.Errored), Reason: reason}
}

// endedByOperator reports whether a message was moved, or was skipped while a device could not work.
func endedByOperator(m *Message) bool {
	var cancelled bool
	for _, step := range m.History {
		if step.Device != "" {
			cancelled = step.Outcome == string(devices.Cancelled)
		} else if step.Outcome == string(record.Move) {
			return true
		}
	}
	return cancelled && m.State == record.Shelved
}

// expectedReason returns the part of a message's reason that is the same in a test, which has other hosts and no secrets.
func expectedReason(m *Message) string {
	reason := record.FullReason(m.History, m.Reason)
	for _, step := range slices.Backward(m.History) {
		if step.Device != m.Device || step.Exchange.ReplyStatus() == 0 {
			continue
		}
		// The text before the status names the partner's host.
		if start := strings.Index(reason, step.Exchange.Status); start > 0 {
			reason = reason[start:]
		}
		break
	}
	unmasked := strings.Split(strings.TrimSuffix(reason, "…"), redact.Mask)
	return slices.MaxFunc(unmasked, func(a, b string) int { return len(a) - len(b) })
}
