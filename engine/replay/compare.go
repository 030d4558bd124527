package replay

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/internal/record"
)

// A comparison compares the path that a message took (was) with the path that it would take (now).
type comparison struct {
	verdict
	channel  *config.Channel
	stored   *record.Message
	result   rehearsal.Result
	was, now *path
	// calls counts each device's sends.
	calls map[string]int
	// accepting is the device that is assumed to accept the message, although its recorded reply was a failure.
	accepting string
	// inconclusive, if set, is the reason why finding no difference would prove nothing.
	inconclusive string
}

func (c *comparison) addDifference(kind Kind, summary string, lines ...string) {
	c.differences = append(c.differences, difference{kind: kind, summary: summary, lines: lines})
}

func (c *comparison) addNote(format string, device string) {
	c.notes = append(c.notes, fmt.Sprintf(format, device))
}

// refusedAgain reports whether the message ended at the same device as before, because its recorded failure was replayed.
func (c *comparison) refusedAgain() bool {
	device := c.was.device
	return c.was.state == record.Errored && c.now.state == record.Errored && c.now.device == device &&
		c.calls[device] > 0 && device != c.accepting && c.was.indexOf(device) >= 0
}

// outdatedRefusal returns the device that refused the message, if it would now send a different request. The
// recorded refusal then says nothing about the new one.
func (c *comparison) outdatedRefusal() string {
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
	was := c.was.visits[c.was.indexOf(device)]
	return failed(was.Step) && was.Exchange == nil && c.now.visits[c.now.indexOf(device)].Exchange.ReplyStatus() != 0
}

func (c *comparison) compare() verdict {
	if lines := c.labelDiff(); lines != nil && !c.result.Replaced {
		c.addDifference(Label, "would be stored with another key or other fields", lines...)
	}
	if c.was.splitBy != "" && c.was.version != c.channel.Version {
		c.addNote("the devices before the queue were not replayed, since only the parts that %s made are stored", c.was.splitBy)
	}
	for _, s := range c.result.Sent {
		if s.Headers != nil {
			c.withHeaders = append(c.withHeaders, s.Device)
		}
	}
	bodyShown := false
	for i, now := range c.now.visits {
		if c.calls[now.Device] == 0 {
			continue
		}
		bodyShown = c.compareSent(now.Device) || bodyShown
		if c.now.state != record.Processed && c.readsAssumedReply(now.Device) {
			c.addNote("what follows %s was not compared, since it depends on a reply that the history lacks", now.Device)
			return c.verdict
		}
		// With another version of the channel, even a match may depend on the missing part.
		missing := c.missingReplyPart(now)
		if missing != "" && c.was.version != c.channel.Version {
			c.inconclusive = cmp.Or(c.inconclusive, missing)
		}
		uncertain := cmp.Or(missing, c.uncertainReply(i))
		if uncertain != "" {
			return c.compareAfterUncertainReply(i+1, bodyShown, uncertain)
		}
	}
	c.compareRest(len(c.now.visits), bodyShown)
	return c.verdict
}

// compareAfterUncertainReply compares the rest of the paths, which depends on a
// reply that is not known. A match counts, but a difference there is not reported.
func (c *comparison) compareAfterUncertainReply(from int, bodyShown bool, reason string) verdict {
	certain := c.verdict
	c.compareRest(from, bodyShown)
	if len(c.differences) == len(certain.differences) {
		return c.verdict
	}
	if len(certain.differences) == 0 {
		certain.skipped = reason
	}
	return certain
}

// compareRest compares the sends from the visit at an index onwards, and then how the paths end.
func (c *comparison) compareRest(from int, bodyShown bool) {
	for _, now := range c.now.visits[from:] {
		if c.calls[now.Device] > 0 {
			bodyShown = c.compareSent(now.Device) || bodyShown
		}
	}
	c.findDroppedSends()
	if n := len(c.now.visits); n > 0 && len(c.result.Successors) > 0 && c.was.version != c.channel.Version {
		if last := c.now.visits[n-1].Device; c.hasRole(last, devices.RoleExpander) {
			c.addNote("the messages that %s makes were compared by their number, and not by their bodies", last)
		}
	}
	c.compareEnds(bodyShown)
}

// findDroppedSends reports the devices that sent the message, and would no longer send it.
func (c *comparison) findDroppedSends() {
	for _, was := range c.was.visits {
		removed := deviceIndex(c.channel, was.Device) < 0
		recordedSend := was.Exchange != nil || (removed && was.Destination() != "")
		passedDestination := c.hasRole(was.Device, devices.RoleDestination) && !failed(was.Step)
		if c.calls[was.Device] == 0 && (recordedSend || passedDestination) {
			c.addDifference(Sent, was.Device+" would no longer be sent it")
		} else if removed && !was.Rewrote && was.Reason == "" {
			c.addNote("passed %s, which is not in the new file; the history does not say whether that sent anything", was.Device)
		}
	}
}

// compareEnds compares the outcome, the route, the reason, the final body and the final metadata.
func (c *comparison) compareEnds(bodyShown bool) {
	was := c.was
	now := c.now
	switch {
	case c.accepting != "" && !c.neverSent(c.accepting):
		c.addDifference(Outcome, "if it is accepted, it would be "+now.outcome(), c.textDiff("", now.reason)...)
		return
	case was.outcome() != now.outcome():
		c.addDifference(Outcome, was.outcome()+", and would be "+now.outcome(), c.textDiff(was.reason, now.reason)...)
		return
	case !was.route().equal(now.route()):
		c.addDifference(Route, "went to "+was.route().summary()+", and would go to "+now.route().summary(), routeDiff(was.route(), now.route())...)
	case c.refusedAgain() && was.visits[was.indexOf(was.device)].Exchange == nil && was.version != c.channel.Version:
		c.inconclusive = "the request that " + was.device + " refused was not recorded, so the edit may have mended it"
	case c.refusedAgain():
		c.addNote("would be refused by %s again, unless the change is in what the history lacks: headers, parameters and credentials", was.device)
	case was.state != record.Processed:
		if lines := c.textDiff(was.reason, now.reason); lines != nil {
			c.addDifference(Reason, "would be "+now.outcome()+" for another reason", lines...)
		}
	}
	if lines := c.bodyDiff(was.final, now.final, was.fullSize); lines != nil && !bodyShown {
		c.addDifference(Body, "would leave with another body", lines...)
	}
	if lines := c.metaDiff(); lines != nil {
		c.addDifference(Metadata, "would leave with other metadata", lines...)
	}
}

// routeDiff shows both routes, which name only queues.
func routeDiff(was, now route) []string {
	var d diff
	d.texts(was.String(), now.String())
	return d.lines
}

func (c *comparison) hasRole(device string, role devices.Role) bool {
	i := deviceIndex(c.channel, device)
	return i >= 0 && c.channel.Devices[i].Kind.Role == role
}

// compareSent compares what a device would send, and reports whether that shows how the final bodies differ.
func (c *comparison) compareSent(device string) (bodyShown bool) {
	if c.was.indexOf(device) < 0 || c.neverSent(device) {
		c.addNote("%s is taken to accept it, since the history has no reply", device)
		d := c.newDiff()
		d.add("+ ", "", c.firstSent(device).Target)
		c.addDifference(Sent, device+" would now be sent it", d.lines...)
		return false
	}
	lines, known := c.sentDiff(device)
	if !known {
		c.addNote("the body that %s was sent is not kept, and so was not compared", device)
	}
	switch {
	case lines == nil:
		return false
	case device == c.accepting:
		c.addNote("%s is taken to accept the new request, since its refusal answered the old one", device)
		c.addDifference(Request, "refused by "+device+", which would now be sent something else", lines...)
	default:
		c.addDifference(Sent, device+" would be sent something else", lines...)
	}
	final := c.bodyDiff(c.was.final, c.now.final, c.was.fullSize)
	return len(final) <= len(lines) && slices.Equal(final, lines[len(lines)-len(final):])
}

func (c *comparison) firstSent(device string) rehearsal.Sent {
	return c.result.Sent[slices.IndexFunc(c.result.Sent, func(s rehearsal.Sent) bool { return s.Device == device })]
}

// sentDiff returns how the request of a device that both paths visit differs, and whether its body could be compared.
func (c *comparison) sentDiff(device string) (lines []string, known bool) {
	i := c.was.indexOf(device)
	j := c.now.indexOf(device)
	was := c.was.visits[i].Destination()
	now := c.now.visits[j].Destination()
	if was != "" && now != "" {
		lines = c.textDiff(was, now)
	}
	if x := c.was.visits[i].Exchange; x != nil && x.NoBody {
		return lines, true
	}
	before, kept := c.was.bodyAt(i)
	wasDigest := c.was.visits[i].bodyDigest()
	nowDigest := c.now.visits[j].bodyDigest()
	switch {
	case wasDigest != "":
		return append(lines, c.digestDiff(wasDigest, nowDigest, c.firstSent(device).Body)...), true
	case nowDigest != "" && kept:
		return append(lines, c.bodyDiff(before, c.firstSent(device).Body, 0)...), true
	}
	after, known := c.now.bodyAt(j)
	if !known {
		after = c.firstSent(device).Body
	}
	if !kept || (!known && len(after) == 0) {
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

// uncertainReply returns a reason if the replayed reply to a visit may have had a different effect than the
// real reply. Otherwise it returns "".
func (c *comparison) uncertainReply(i int) string {
	now := c.now.visits[i]
	at := c.was.indexOf(now.Device)
	if at < 0 || now.Device == c.accepting {
		return ""
	}
	was := c.was.visits[at]
	if was.Exchange.ReplyStatus() != 0 {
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
