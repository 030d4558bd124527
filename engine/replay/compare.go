package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/repository"
)

// A comparison sets the way that a message went against the way that it would go.
type comparison struct {
	verdict
	channel  *config.Channel
	stored   *repository.Whole
	result   rehearsal.Result
	was, now *way
	// tries counts each device's sends.
	tries map[string]int
	// accepting is the device whose recorded failure was set aside.
	accepting string
	// unsure is why finding no difference would prove nothing.
	unsure string
}

func (c *comparison) differ(kind Kind, summary string, lines ...string) {
	c.differences = append(c.differences, difference{kind, summary, lines})
}

func (c *comparison) note(format string, device string) {
	c.notes = append(c.notes, fmt.Sprintf(format, device))
}

// refusedAgain reports whether the message ended at a recorded failure that stood in for the reply.
func (c *comparison) refusedAgain() bool {
	device := c.was.device
	return c.was.state == repository.Errored && c.now.state == repository.Errored && c.now.device == device &&
		c.tries[device] > 0 && device != c.accepting && c.was.at(device) >= 0
}

// unanswered returns the device whose recorded failure is no answer to what it would send now, if there is one.
func (c *comparison) unanswered() string {
	if !c.refusedAgain() {
		return ""
	}
	device := c.was.device
	if lines, _ := c.sentDiff(device); lines != nil || c.neverSent(device) {
		return device
	}
	return ""
}

// neverSent reports whether a device that records its replies had failed before it could send.
func (c *comparison) neverSent(device string) bool {
	was := c.was.visits[c.was.at(device)]
	return failed(was.Step) && was.Exchange == nil && c.now.visits[c.now.at(device)].Exchange.HTTPStatus() != 0
}

func (c *comparison) compare() verdict {
	if lines := c.labelDiff(); lines != nil && !c.result.Replaced {
		c.differ(Label, "would be stored with another key or other fields", lines...)
	}
	for _, s := range c.result.Sent {
		if s.Headers != nil {
			c.withHeaders = append(c.withHeaders, s.Device)
		}
	}
	bodyShown := false
	for i, now := range c.now.visits {
		if c.tries[now.Device] == 0 {
			continue
		}
		bodyShown = c.compareSent(now.Device) || bodyShown
		if c.now.state != repository.Processed && c.readsAssumedReply(now.Device) {
			c.note("what follows %s was not compared, since it depends on a reply that the history lacks", now.Device)
			return c.verdict
		}
		// With another version of the channel, even an agreement may rest on the missing part.
		lack := c.lack(now)
		if lack != "" && c.was.version != c.channel.Version {
			c.unsure = cmp.Or(c.unsure, lack)
		}
		if doubt := cmp.Or(lack, c.doubt(i)); doubt != "" {
			// What follows rests on a reply that is not known, so only an agreement counts.
			sure := c.verdict
			c.compareRest(i+1, bodyShown)
			if len(c.differences) == len(sure.differences) {
				return c.verdict
			} else if len(sure.differences) == 0 {
				sure.skipped = doubt
			}
			return sure
		}
	}
	c.compareRest(len(c.now.visits), bodyShown)
	return c.verdict
}

// compareRest compares the sends from a visit on, and how the ways end.
func (c *comparison) compareRest(from int, bodyShown bool) {
	for _, now := range c.now.visits[from:] {
		if c.tries[now.Device] > 0 {
			bodyShown = c.compareSent(now.Device) || bodyShown
		}
	}
	for _, was := range c.was.visits {
		gone := place(c.channel, was.Device) < 0
		if c.tries[was.Device] == 0 && (was.Exchange != nil || gone && was.request() != "" || c.has(was.Device, devices.RoleDestination) && !failed(was.Step)) {
			c.differ(Sent, was.Device+" would no longer be sent it")
		} else if gone && !was.Rewrote && was.Reason == "" {
			c.note("passed %s, which is not in the new file; the history does not say whether that sent anything", was.Device)
		}
	}
	was, now := c.was, c.now
	if n := len(now.visits) - 1; n >= 0 && len(c.result.Successors) > 0 && was.version != c.channel.Version {
		if last := now.visits[n].Device; c.has(last, devices.RoleExpander) {
			c.note("the messages that %s makes were compared by their number, and not by their bodies", last)
		}
	}
	switch {
	case c.accepting != "" && !c.neverSent(c.accepting):
		c.differ(Outcome, "if it is accepted, it would be "+now.outcome(), c.textDiff("", now.reason)...)
		return
	case was.outcome() != now.outcome():
		c.differ(Outcome, was.outcome()+", and would be "+now.outcome(), c.textDiff(was.reason, now.reason)...)
		return
	case was.route() != now.route():
		c.differ(Route, "went to "+withoutCount(was.route())+", and would go to "+withoutCount(now.route()), routeDiff(was.route(), now.route())...)
	case c.refusedAgain() && was.visits[was.at(was.device)].Exchange == nil && was.version != c.channel.Version:
		c.unsure = "the request that " + was.device + " refused was not recorded, so the edit may have mended it"
	case c.refusedAgain():
		c.note("would be refused by %s again, unless the change is in what the history lacks: headers, parameters and credentials", was.device)
	case was.state != repository.Processed:
		if lines := c.textDiff(was.reason, now.reason); lines != nil {
			c.differ(Reason, "would be "+now.outcome()+" for another reason", lines...)
		}
	}
	if lines := c.bodyDiff(was.final, now.final, was.fullSize); lines != nil && !bodyShown {
		c.differ(Body, "would leave with another body", lines...)
	}
	if lines := c.metaDiff(); lines != nil {
		c.differ(Metadata, "would leave with other metadata", lines...)
	}
}

// routeDiff shows both routes, which name only queues.
func routeDiff(was, now string) []string {
	var d diff
	d.texts(was, now)
	return d.lines
}

func withoutCount(route string) string {
	if to, _, split := strings.Cut(route, " in "); split {
		return to + " in parts"
	}
	return route
}

func (c *comparison) has(device string, role devices.Role) bool {
	i := place(c.channel, device)
	return i >= 0 && c.channel.Devices[i].Kind.Role == role
}

// compareSent compares what a device would send, and reports whether that shows how the final bodies differ.
func (c *comparison) compareSent(device string) (bodyShown bool) {
	if c.was.at(device) < 0 || c.neverSent(device) {
		c.note("%s is taken to accept it, since the history has no reply", device)
		d := c.newDiff()
		d.add("+ ", "", c.sending(device).Target)
		c.differ(Sent, device+" would now be sent it", d.lines...)
		return false
	}
	lines, known := c.sentDiff(device)
	if !known {
		c.note("the body that %s was sent is not kept, and so was not compared", device)
	}
	switch {
	case lines == nil:
		return false
	case device == c.accepting:
		c.note("%s is taken to accept the new request, since its refusal answered the old one", device)
		c.differ(Request, "refused by "+device+", which would now be sent something else", lines...)
	default:
		c.differ(Sent, device+" would be sent something else", lines...)
	}
	final := c.bodyDiff(c.was.final, c.now.final, c.was.fullSize)
	return len(final) <= len(lines) && slices.Equal(final, lines[len(lines)-len(final):])
}

func (c *comparison) sending(device string) rehearsal.Sent {
	return c.result.Sent[slices.IndexFunc(c.result.Sent, func(s rehearsal.Sent) bool { return s.Device == device })]
}

// sentDiff returns how the request of a device that both ways visit differs, and whether its body could be compared.
func (c *comparison) sentDiff(device string) (lines []string, known bool) {
	i, j := c.was.at(device), c.now.at(device)
	was, now := c.was.visits[i].request(), c.now.visits[j].request()
	if was != "" && now != "" {
		lines = c.textDiff(was, now)
	}
	if strings.HasPrefix(was, "GET ") || strings.HasPrefix(was, "HEAD ") {
		return lines, true
	}
	before, kept := c.was.reached(i)
	wasDigest, nowDigest := c.was.visits[i].bodyDigest(), c.now.visits[j].bodyDigest()
	switch {
	case wasDigest != "":
		return append(lines, c.digestDiff(wasDigest, nowDigest, c.sending(device).Body)...), true
	case nowDigest != "" && kept:
		return append(lines, c.bodyDiff(before, c.sending(device).Body, 0)...), true
	}
	after, known := c.now.reached(j)
	if !known {
		after = c.sending(device).Body
	}
	if !kept || !known && len(after) == 0 {
		return lines, false
	}
	return append(lines, c.bodyDiff(before, after, 0)...), true
}

// digestDiff compares a body of which the history has only a digest. sent is the new body, with its secrets masked.
func (c *comparison) digestDiff(was, now string, sent []byte) []string {
	if was == cmp.Or(now, record.Digest(sent)) {
		return nil
	}
	d := c.newDiff()
	d.lines = append(d.lines, "- (another body, which is not kept)")
	d.add("+ ", "", string(sent))
	return d.lines
}

// doubt says why the recorded reply to a rehearsed visit may not have had its true effect, if it may not.
func (c *comparison) doubt(i int) string {
	now := c.now.visits[i]
	at := c.was.at(now.Device)
	if at < 0 || now.Device == c.accepting {
		return ""
	}
	was := c.was.visits[at]
	if was.Exchange.HTTPStatus() != 0 {
		if (was.Rewrote || now.Rewrote) && !isWhole(was.Exchange) {
			return replyCut(now.Device)
		}
		return ""
	}
	if was.Rewrote || now.Rewrote || was.Outcome != now.Outcome || c.result.MetaSet[now.Device] != nil {
		return "the reply to " + now.Device + " was not kept"
	}
	return ""
}
