package engine

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/internal/layout"
	"github.com/sluice-engine/sluice/repository"
)

// briefBacklog is the most waiting messages that a reload gives a moment to get out of its way.
const briefBacklog = 1000

// A hazard is one way in which an edit can harm messages, or drop a pause, a hold or
// remembered ids. It is a risk if there are any of those now, and nobody has confirmed it.
type hazard struct {
	// channel is the ID of the channel whose edit it is.
	channel string
	// key is the same on every node, and whatever the counts are.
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
	queue repository.QueueID
	point string
}

func hazardKey(parts ...any) string {
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (p *plan) accepts(h hazard) bool {
	c, record := p.channel(h.channel), p.next.Channel(h.channel)
	stored := c != nil && slices.Equal(record.Order, c.order) && slices.Contains(record.Accepted, h.key)
	return stored || slices.Contains(p.confirmed, h.key)
}

func (p *plan) risks() (risks []hazard) {
	for _, h := range p.hazards {
		if h.present && !p.accepts(h) {
			risks = append(risks, h)
		}
	}
	return risks
}

func (p *plan) risksOf(channel string) (risks []hazard) {
	for _, h := range p.risks() {
		if h.channel == channel {
			risks = append(risks, h)
		}
	}
	return risks
}

func (p *plan) confirmedFor(channel string) (keys []string) {
	for _, h := range p.hazards {
		if h.channel == channel && !h.once && p.accepts(h) {
			keys = append(keys, h.key)
		}
	}
	return keys
}

// keysOf and textsOf list each hazard once, though it may count against two channels.
func keysOf(hazards []hazard) []string {
	return distinct(hazards, func(h hazard) string { return h.key })
}
func textsOf(hazards []hazard) []string {
	return distinct(hazards, func(h hazard) string { return h.text })
}

func distinct(hazards []hazard, part func(hazard) string) (parts []string) {
	for _, h := range hazards {
		if !slices.Contains(parts, part(h)) {
			parts = append(parts, part(h))
		}
	}
	return parts
}

// An assessment finds the hazards of a plan.
type assessment struct {
	*plan
	engine *Engine
	counts map[repository.QueueID]map[string]repository.OpenCounts
}

func (e *Engine) newAssessment(p *plan) *assessment {
	return &assessment{plan: p, engine: e, counts: map[repository.QueueID]map[string]repository.OpenCounts{}}
}

// all assesses the channels that are new, changed, removed or unconfirmed.
// Unless the plan is for every node, another node may keep a removed channel.
func (r *assessment) all(ctx context.Context, everyNode bool) error {
	for _, c := range r.channels {
		if c.unchanged && c.old.unconfirmed.Load() == nil {
			continue
		}
		if err := r.edit(ctx, c); err != nil {
			return err
		}
	}
	for _, c := range r.removed {
		if everyNode || !r.runsElsewhere(c.id) {
			r.droppedChannel(c.id, c.id)
		}
	}
	return nil
}

func (r *assessment) edit(ctx context.Context, c *plannedChannel) error {
	c.assessed = true
	record := r.next.Channel(c.id)
	if record.New {
		if err := r.predecessors(ctx, c); err != nil {
			return err
		}
	}
	if err := r.forgotten(ctx, c, record); err != nil {
		return err
	}
	for _, q := range r.next.QueuesOf(c.id) {
		if !c.order.HasQueue(q.DeviceID) {
			if record.Order.HasQueue(q.DeviceID) || c.old != nil && c.old.order.HasQueue(q.DeviceID) {
				r.droppedQueue(c.id, q)
				r.droppedHolds(c.id, q)
			}
			continue
		}
		r.changedSettings(c, q)
		if err := r.intake(ctx, c, q); err != nil {
			return err
		}
		if err := r.stage(ctx, c, q); err != nil {
			return err
		}
	}
	return nil
}

func (r *assessment) runsElsewhere(channel string) bool {
	return slices.ContainsFunc(r.next.QueuesOf(channel), func(q repository.StoredQueue) bool { return q.Elsewhere })
}

// predecessors treats a missing channel as removed if the new one c seems to be
// it under another name. Any other missing channel may be meant for other nodes.
func (r *assessment) predecessors(ctx context.Context, c *plannedChannel) error {
	for _, other := range r.next.Channels {
		if r.channel(other.ID) != nil || !other.Resembles(c.order, c.file.File, r.engine.options.Node) {
			continue
		}
		removedHere := slices.ContainsFunc(r.removed, func(old *channel) bool { return old.id == other.ID })
		if !removedHere && other.File != c.file.File && r.runsElsewhere(other.ID) {
			continue
		}
		r.droppedChannel(c.id, other.ID)
		if err := r.forgotten(ctx, c, &other); err != nil {
			return err
		}
	}
	return nil
}

const ifRenamed = "; if it was renamed, say so with renamed_from"

// droppedChannel adds the hazards of losing a channel to those of the channel owner.
func (r *assessment) droppedChannel(owner, id string) {
	record := r.next.Channel(id)
	for _, q := range r.next.QueuesOf(id) {
		if record.Order != nil && !record.Order.HasQueue(q.DeviceID) {
			continue
		}
		r.droppedQueue(owner, q)
		if owner != id {
			// A hold only matters if later messages can still come.
			r.droppedHolds(owner, q)
		}
		r.droppedPause(owner, q.Stopped, "the stop of the channel "+q.Channel, id, "stop")
		r.droppedPause(owner, q.SourcePaused, "the pause of the source of "+q.Channel, id, "source")
	}
}

func (r *assessment) droppedQueue(owner string, q repository.StoredQueue) {
	address, waiting := q.Channel+"/"+q.Name, q.Counts.Queued+q.Counts.Delayed
	r.hazards = append(r.hazards, hazard{
		channel: owner, key: hazardKey(q.ChannelID, q.DeviceID, "messages"), queue: q.ID,
		text:    fmt.Sprintf("the queue %s is not in the files, and would strand its waiting messages (%d)", address, waiting) + ifRenamed,
		present: waiting > 0, fed: true, brief: q.Counts.Delayed == 0 && drainsSoon(q),
	})
	r.droppedPause(owner, q.Paused, "the pause of the queue "+address, q.ChannelID, q.DeviceID, "pause")
	r.droppedPause(owner, q.PausedKeys, "the pauses of keys in the queue "+address, q.ChannelID, q.DeviceID, "keys")
}

func (r *assessment) droppedHolds(owner string, q repository.StoredQueue) {
	r.droppedPause(owner, q.Holds, "the holds of errors in the queue "+q.Channel+"/"+q.Name, q.ChannelID, q.DeviceID, "holds")
}

func (r *assessment) droppedPause(owner string, present bool, pause string, key ...any) {
	r.hazards = append(r.hazards, hazard{channel: owner, key: hazardKey(key...), present: present, text: pause + " would be dropped" + ifRenamed})
}

func drainsSoon(q repository.StoredQueue) bool {
	return !q.Paused && !q.Stopped && q.Counts.Queued <= briefBacklog
}

// intake assesses the resume points up to a queue's start. Any node leaves
// messages there, so they are taken to be of the channel's stored order.
func (r *assessment) intake(ctx context.Context, c *plannedChannel, q repository.StoredQueue) error {
	record := r.next.Channel(c.id)
	from := record.Order
	if !from.HasQueue(q.DeviceID) {
		from = q.Order
	}
	for _, effect := range record.Effects(from, c.order, q.DeviceID) {
		if !effect.AtIntake {
			continue
		}
		if err := r.effect(ctx, c, q, effect); err != nil {
			return err
		}
		if effect.Crosses {
			r.crossing(c, q, from, effect)
		}
	}
	return nil
}

// stage assesses the later resume points. Only the queue's owner leaves messages
// there, so they are of the order that the queue was last dispatched under.
func (r *assessment) stage(ctx context.Context, c *plannedChannel, q repository.StoredQueue) error {
	for _, effect := range r.next.Channel(c.id).Effects(q.Order, c.order, q.DeviceID) {
		if effect.AtIntake {
			continue
		}
		if err := r.effect(ctx, c, q, effect); err != nil {
			return err
		}
	}
	return nil
}

func (r *assessment) effect(ctx context.Context, c *plannedChannel, q repository.StoredQueue, effect layout.Effect) error {
	counts, err := r.resumePoints(ctx, q)
	if err != nil {
		return err
	}
	open := counts[effect.Point]
	h := hazard{
		channel: c.id, key: hazardKey(c.id, q.DeviceID, effect.Point, effect.Skips, effect.Repeats), queue: q.ID, point: effect.Point,
		present: open != repository.OpenCounts{}, fed: effect.AtIntake, brief: effect.AtIntake && open.Errored == 0 && drainsSoon(q),
	}
	where := fmt.Sprintf("resume at the device %q", r.deviceName(c, effect.Point))
	switch {
	case effect.Point == layout.Start:
		where = "have yet to start its stage"
	case effect.Point == layout.End:
		where = "are at the end of its stage"
	case !effect.Gone && !c.order.Resumes(q.DeviceID, effect.Point):
		where = fmt.Sprintf("can continue after the removed device %q", r.deviceName(c, effect.Point))
	}
	h.text = fmt.Sprintf("the queue %s has messages (%s) that %s, and in the new order of devices they would %s",
		r.address(c, q), wordOpen(open), where, r.wordEffect(c, effect))
	if effect.Gone {
		// An error loses nothing by it, and can continue at the next device.
		h.present = open.Waiting > 0
		h.text = fmt.Sprintf("the queue %s has waiting messages (%d) that %s, which is no longer in its stage, so they would be errored",
			r.address(c, q), open.Waiting, where) + ifRenamed
	}
	r.hazards = append(r.hazards, h)
	return nil
}

// crossing adds the hazard that the old version still feeds a queue while the
// new one dispatches it. Holding this node's source does not stop other feeders.
func (r *assessment) crossing(c *plannedChannel, q repository.StoredQueue, from layout.Order, effect layout.Effect) {
	fed := q.Elsewhere
	if c.old != nil && c.old.unconfirmed.Load() == nil {
		queues := from.Queues()
		for _, id := range queues[:slices.Index(queues, q.DeviceID)] {
			earlier := r.next.Queue(c.id, id)
			fed = fed || earlier != nil && earlier.Counts.Queued > 0
		}
	}
	r.hazards = append(r.hazards, hazard{
		channel: c.id, key: hazardKey(c.id, q.DeviceID, "crossing", effect.Skips, effect.Repeats),
		present: fed && !q.Stopped, fed: true, brief: !q.Elsewhere && drainsSoon(q), crosses: true,
		text: fmt.Sprintf("a device has moved across the queue %s, which another node or an earlier queue still feeds in the old order, "+
			"so messages could %s; stop the channel until every node has the new order", r.address(c, q), r.wordEffect(c, effect)),
	})
}

// resumePoints counts a queue's open messages once for each assessment.
func (r *assessment) resumePoints(ctx context.Context, q repository.StoredQueue) (map[string]repository.OpenCounts, error) {
	if counts, known := r.counts[q.ID]; known {
		return counts, nil
	}
	counts, err := r.engine.db.ResumePoints(ctx, q.ID)
	if err != nil {
		return nil, unavailable(err)
	}
	// A message that stopped at the queue itself resumes at its start.
	counts[layout.Start] = counts[layout.Start].Plus(counts[q.DeviceID])
	r.counts[q.ID] = counts
	return counts, nil
}

func (p *plan) address(c *plannedChannel, q repository.StoredQueue) string {
	return c.file.Name + "/" + p.deviceName(c, q.DeviceID)
}

func (p *plan) wordEffect(c *plannedChannel, effect layout.Effect) string {
	var parts []string
	if effect.Skips != nil {
		parts = append(parts, "skip "+p.wordDevices(c, effect.Skips))
	}
	if effect.Repeats != nil {
		parts = append(parts, "repeat "+p.wordDevices(c, effect.Repeats))
	}
	return strings.Join(parts, " and ")
}

func (p *plan) wordDevices(c *plannedChannel, ids []string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprintf("%q", p.deviceName(c, id))
	}
	return strings.Join(names, ", ")
}

func wordOpen(open repository.OpenCounts) string {
	return fmt.Sprintf("%d waiting and %d errored", open.Waiting, open.Errored)
}
