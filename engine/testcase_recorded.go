package engine

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

// addReplies adds what the partners of a channel's devices answered to one message.
func (c *TestCase) addReplies(all map[string]cases.Replies, m *Message, channel *channel) {
	if len(m.History) == 0 && m.Attempts > 0 && len(channel.devices) > 1 {
		c.note("Message %d has no history, so any partner is taken to accept it.", m.ID)
	}
	if m.Attempts > 0 && slices.ContainsFunc(m.History, func(s record.Step) bool { return s.Version != "" && s.Version != channel.Version }) {
		c.note("The channel %s has changed since it ran this message, so the test may fail.", channel.Name)
	}
	for _, d := range channel.devices {
		if _, sends := d.Config.(devices.Rehearser); !sends {
			continue
		}
		name := d.Name
		if channel.Name != c.Channel {
			name = channel.Name + "/" + name
		}
		tries := lastTries(m.History, d.Name)
		for i, step := range tries {
			// A refusal is for good, so it can stand only for the last try.
			if status := step.Exchange.HTTPStatus(); status != 0 || i == len(tries)-1 {
				all[name] = append(all[name], c.reply(step, status))
			}
		}
	}
}

// lastTries returns a device's passes and failures since the last requeue that reached it.
func lastTries(history []record.Step, device string) (tries []record.Step) {
	requeued := false
	for _, step := range history {
		switch {
		case step.Device == "":
			requeued = requeued || step.Outcome == string(repository.Requeue)
		case step.Device == device && step.Outcome != string(devices.Cancelled):
			if requeued {
				tries, requeued = nil, false
			}
			tries = append(tries, step)
		}
	}
	return tries
}

func (c *TestCase) reply(step record.Step, status int) cases.Reply {
	reply := cases.Reply{Status: status}
	switch {
	case status != 0 && step.Exchange.Reply != "":
		reply.Content = cases.ContentOf([]byte(step.Exchange.Reply))
	// A device whose own template or jq has failed has asked its partner nothing.
	case status == 0 && step.Outcome == string(devices.Failed) && !strings.Contains(step.Reason, "{{ ") && !strings.Contains(step.Reason, "jq: "):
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

// expect returns the end that speaks for all of a message's legs, as [cases.Expect] defines it.
func (c *TestCase) expect(legs []*Message, whole bool) cases.Expect {
	assume := func(why string, args ...any) cases.Expect {
		c.note(why+", so the outcome under expect is not a recorded one. Check it.", args...)
		return cases.Expect{Outcome: string(repository.Processed)}
	}
	if !whole {
		return assume("The message led to %d or more others", maxLegs)
	}
	gravity := map[repository.State]int{repository.Filtered: 1, repository.Errored: 2, repository.Shelved: 2}
	end := legs[0]
	for _, m := range legs {
		switch {
		case m.State.Waits():
			return assume("Message %d is still %s", m.ID, m.State)
		case m.Device == m.Queue, endedByOperator(m):
			return assume("An operator or the queue itself ended message %d", m.ID)
		case gravity[m.State] > gravity[end.State]:
			end = m
		}
	}
	reason := lasting(record.FullReason(end.History, end.Reason))
	if slices.ContainsFunc(end.History, func(s record.Step) bool {
		return (s.Restricted || s.Erased) && s.Reason == end.Reason && s.Summary != s.Reason
	}) {
		reason = "" // only a summary is at hand
	}
	switch end.State {
	case repository.Processed:
		return cases.Expect{Outcome: string(end.State)}
	case repository.Filtered:
		return cases.Expect{Outcome: string(end.State), Reason: reason}
	}
	return cases.Expect{Outcome: string(repository.Errored), Reason: reason}
}

// endedByOperator reports whether a message was moved, or was skipped while a device could not work.
func endedByOperator(m *Message) bool {
	var cancelled bool
	for _, step := range m.History {
		if step.Device != "" {
			cancelled = step.Outcome == string(devices.Cancelled)
		} else if step.Outcome == string(repository.Move) {
			return true
		}
	}
	return cancelled && m.State == repository.Shelved
}

// lasting returns the part of a reason that holds in a test, which has other hosts and no secrets.
func lasting(reason string) string {
	if host, rest, found := strings.Cut(reason, " answered "); found && !strings.Contains(host, " ") {
		reason = "answered " + rest
	}
	return slices.MaxFunc(strings.Split(strings.TrimSuffix(reason, "…"), redact.Mask), func(a, b string) int { return len(a) - len(b) })
}
