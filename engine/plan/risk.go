package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/internal/record"
)

// briefBacklog is the largest number of queued messages for which a reload waits briefly, in case they finish.
const briefBacklog = 1000

// A Hazard is one way in which an edit can harm messages, or drop a pause, a hold or
// remembered ids. It is a risk if there are any of those now, and nobody has confirmed it.
type Hazard struct {
	// channel is the ID of the channel whose edit it is.
	channel string
	// key identifies the hazard. It is the same on every node, and does not depend on the counts of messages.
	key  string
	text string
	// present says that it applies to something now.
	present bool
	// fed says that the running source can make it present at any moment.
	fed bool
	// brief says that it may pass within a moment, if the source takes nothing in.
	brief bool
	// crosses says that two versions of the channel must not share a message.
	crosses bool
	// once says that its confirmation is not stored, since the same edit can be made again under the same order of devices.
	once bool
	// reloadOnly says that a start only warns of it.
	reloadOnly bool
	// queue and point are where the messages are, if it is about messages.
	queue record.QueueID
	point string
}

func hazardKey(parts ...any) string {
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (p *Plan) accepts(h Hazard) bool {
	c := p.Channel(h.channel)
	next := p.next.Channel(h.channel)
	stored := c != nil && slices.Equal(next.Order, c.Order) && slices.Contains(next.Accepted, h.key)
	return stored || slices.Contains(p.confirmed, h.key)
}

// Risks returns the hazards that are present and that nobody has confirmed.
func (p *Plan) Risks() (risks []Hazard) {
	for _, h := range p.hazards {
		if h.present && !p.accepts(h) {
			risks = append(risks, h)
		}
	}
	return risks
}

// RisksOf returns the risks of the channel with an ID.
func (p *Plan) RisksOf(channel string) (risks []Hazard) {
	for _, h := range p.Risks() {
		if h.channel == channel {
			risks = append(risks, h)
		}
	}
	return risks
}

func (p *Plan) confirmedFor(channel string) (keys []string) {
	for _, h := range p.hazards {
		if h.channel == channel && !h.once && p.accepts(h) {
			keys = append(keys, h.key)
		}
	}
	return keys
}

// Keys returns the key of each hazard once, though one may count against two channels.
func Keys(hazards []Hazard) []string {
	return distinct(hazards, func(h Hazard) string { return h.key })
}

// Descriptions returns the description of each hazard once.
func Descriptions(hazards []Hazard) []string {
	return distinct(hazards, func(h Hazard) string { return h.text })
}

func distinct(hazards []Hazard, part func(Hazard) string) (parts []string) {
	for _, h := range hazards {
		if !slices.Contains(parts, part(h)) {
			parts = append(parts, part(h))
		}
	}
	return parts
}

// BlockingRisks leaves out the risks of unchanged channels, which are stopped already.
func (p *Plan) BlockingRisks() (risks []Hazard) {
	for _, h := range p.Risks() {
		if c := p.Channel(h.channel); c == nil || !c.Unchanged {
			risks = append(risks, h)
		}
	}
	return risks
}

// Feeders returns the outgoing channels whose source could turn a hazard into a risk.
// Nothing from a source waits in a synchronous queue.
func (p *Plan) Feeders() (feeders []*Loaded) {
	for _, c := range p.outgoing() {
		fed := slices.ContainsFunc(p.hazards, func(h Hazard) bool {
			return h.fed && !p.accepts(h) && (h.channel == c.ID || slices.Contains(c.Queues, h.queue))
		})
		stores := len(c.Queues) > 1 || settingsOf(c.Channel, c.Order).Synchronous == nil
		if fed && stores {
			feeders = append(feeders, c)
		}
	}
	return feeders
}

// outgoing returns the loaded channels that the plan replaces or removes.
func (p *Plan) outgoing() []*Loaded {
	outgoing := slices.Clone(p.Removed)
	for _, c := range p.Channels {
		if c.old != nil && !c.Unchanged {
			outgoing = append(outgoing, c.old)
		}
	}
	return outgoing
}

// Confirm accepts the hazards that have the keys, and no others.
func (p *Plan) Confirm(keys []string) { p.confirmed = keys }

// ConfirmedRisks returns the descriptions of the present hazards that were accepted for this plan.
func (p *Plan) ConfirmedRisks() []string {
	var confirmed []Hazard
	for _, h := range p.hazards {
		if h.present && slices.Contains(p.confirmed, h.key) {
			confirmed = append(confirmed, h)
		}
	}
	return Descriptions(confirmed)
}

// RelaxForStart removes the hazards that a start only warns of, and returns the warnings.
func (p *Plan) RelaxForStart() (warnings []string) {
	risks := slices.DeleteFunc(p.Risks(), func(h Hazard) bool { return !h.reloadOnly })
	p.hazards = slices.DeleteFunc(p.hazards, func(h Hazard) bool { return h.reloadOnly })
	return Descriptions(risks)
}

// Crossing returns the replaced channels in which a device has moved across a queue.
// The old and the new version of such a channel must not share a message.
func (p *Plan) Crossing() (channels []*Channel) {
	for _, h := range p.hazards {
		c := p.Channel(h.channel)
		if h.crosses && c.old != nil && !c.Unchanged {
			channels = append(channels, c)
		}
	}
	return channels
}

// AllBrief reports whether every one of the risks may pass within a moment, if the source takes nothing in.
func AllBrief(risks []Hazard) bool {
	return !slices.ContainsFunc(risks, func(h Hazard) bool { return !h.brief })
}
