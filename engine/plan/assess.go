package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/layout"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/cluster"
)

// An assessment finds the hazards of a plan.
type assessment struct{ *Plan }

// Assess finds the hazards of the channels that are new, changed, removed or unconfirmed.
// Unless the plan is for every node, another node may keep a removed channel.
func (p *Plan) Assess(ctx context.Context, everyNode bool) error {
	return assessment{p}.all(ctx, everyNode)
}

// AssessChannel finds the hazards of one channel.
func (p *Plan) AssessChannel(ctx context.Context, c *Channel) error {
	return assessment{p}.edit(ctx, c)
}

// StageRisks returns the risks of dispatching a queue, whose device has the given ID, under a loaded channel's order of devices.
func StageRisks(ctx context.Context, db *repository.DB, c *Loaded, queue string) ([]Hazard, error) {
	catalog, err := cluster.ReadCatalog(ctx, db)
	if err != nil {
		return nil, err
	}
	stored := catalog.Queue(c.ID, queue)
	if stored == nil {
		return nil, nil
	}
	planned := &Channel{File: c.Channel, ID: c.ID, Order: c.Order}
	p := &Plan{db: db, stored: catalog, next: catalog, Channels: []*Channel{planned}}
	if err := (assessment{p}).stage(ctx, planned, *stored); err != nil {
		return nil, err
	}
	return p.Risks(), nil
}

func (a assessment) all(ctx context.Context, everyNode bool) error {
	for _, c := range a.Channels {
		if c.Unchanged && !c.old.Unconfirmed {
			continue
		}
		if err := a.edit(ctx, c); err != nil {
			return err
		}
	}
	for _, c := range a.Removed {
		if !everyNode && a.runsElsewhere(c.ID) {
			continue
		}
		a.droppedChannel(c.ID, c.ID)
		if err := a.partlyStoredFile(ctx, nil, a.next.Channel(c.ID)); err != nil {
			return err
		}
	}
	return nil
}

// edit adds the hazards of one channel's file.
func (a assessment) edit(ctx context.Context, c *Channel) error {
	c.Assessed = true
	stored := a.next.Channel(c.ID)
	if stored.New {
		if err := a.predecessors(ctx, c); err != nil {
			return err
		}
	}
	if err := a.forgotten(ctx, c, stored); err != nil {
		return err
	}
	if err := a.partlyStoredFile(ctx, c, stored); err != nil {
		return err
	}
	for _, q := range a.next.QueuesOf(c.ID) {
		if !c.Order.HasQueue(q.DeviceID) {
			wasLoaded := c.old != nil && c.old.Order.HasQueue(q.DeviceID)
			if stored.Order.HasQueue(q.DeviceID) || wasLoaded {
				a.droppedQueue(c.ID, q)
				a.droppedHolds(c.ID, q)
			}
			continue
		}
		a.changedSettings(c, q)
		if err := a.intake(ctx, c, q); err != nil {
			return err
		}
		if err := a.stage(ctx, c, q); err != nil {
			return err
		}
	}
	return nil
}

func (a assessment) runsElsewhere(channel string) bool {
	return slices.ContainsFunc(a.next.QueuesOf(channel), func(q cluster.StoredQueue) bool { return q.Elsewhere })
}

// predecessors treats a missing channel as removed if the new one c seems to be
// it under another name. Any other missing channel may be meant for other nodes.
func (a assessment) predecessors(ctx context.Context, c *Channel) error {
	for _, other := range a.next.Channels {
		if a.Channel(other.ID) != nil || !other.Resembles(c.Order, c.File.Origin(), a.node) {
			continue
		}
		removedHere := slices.ContainsFunc(a.Removed, func(old *Loaded) bool { return old.ID == other.ID })
		if !removedHere && other.File != c.File.Origin() && a.runsElsewhere(other.ID) {
			continue
		}
		hasOtherSource := other.Settings.Source != "" && other.Settings.Source != settingsOf(c.File, c.Order).Source
		a.droppedChannel(c.ID, other.ID)
		if !removedHere && hasOtherSource {
			// It was removed earlier, and nothing that it received can come to this source again.
			continue
		}
		if err := a.forgotten(ctx, c, &other); err != nil {
			return err
		}
	}
	return nil
}

const ifRenamed = "; if it was renamed, say so with renamed_from"

// droppedChannel adds the hazards of removing the channel id. They count against the channel whose ID is owner.
func (a assessment) droppedChannel(owner, id string) {
	stored := a.next.Channel(id)
	for _, q := range a.next.QueuesOf(id) {
		if stored.Order != nil && !stored.Order.HasQueue(q.DeviceID) {
			continue
		}
		a.droppedQueue(owner, q)
		if owner != id {
			// A hold only matters if later messages can still come.
			a.droppedHolds(owner, q)
		}
		a.droppedPause(owner, q.Stopped, "the stop of the channel "+q.Channel, id, "stop")
		a.droppedPause(owner, q.SourcePaused, "the pause of the source of "+q.Channel, id, "source")
	}
}

func (a assessment) droppedQueue(owner string, q cluster.StoredQueue) {
	address := q.Channel + "/" + q.Name
	waiting := q.Counts.Queued + q.Counts.Delayed
	a.hazards = append(a.hazards, Hazard{
		channel: owner, key: hazardKey(q.ChannelID, q.DeviceID, "messages"), queue: q.ID,
		text:    fmt.Sprintf("the queue %s is not in the files, and would strand its waiting messages (%d)", address, waiting) + ifRenamed,
		present: waiting > 0, fed: true, brief: q.Counts.Delayed == 0 && drainsSoon(q),
	})
	a.droppedPause(owner, q.Paused, "the pause of the queue "+address, q.ChannelID, q.DeviceID, "pause")
	a.droppedPause(owner, q.PausedKeys, "the pauses of keys in the queue "+address, q.ChannelID, q.DeviceID, "keys")
}

func (a assessment) droppedHolds(owner string, q cluster.StoredQueue) {
	a.droppedPause(owner, q.Holds, "the holds of errors in the queue "+q.Channel+"/"+q.Name, q.ChannelID, q.DeviceID, "holds")
}

func (a assessment) droppedPause(owner string, present bool, pause string, key ...any) {
	a.hazards = append(a.hazards, Hazard{
		channel: owner, key: hazardKey(key...), present: present,
		text: pause + " would be dropped" + ifRenamed,
	})
}

func drainsSoon(q cluster.StoredQueue) bool {
	return !q.Paused && !q.Stopped && q.Counts.Queued <= briefBacklog
}

// intake assesses the resume points up to the start of a queue's stage. Any node can leave messages there, so
// they are assumed to follow the channel's stored order of devices.
func (a assessment) intake(ctx context.Context, c *Channel, q cluster.StoredQueue) error {
	stored := a.next.Channel(c.ID)
	from := stored.Order
	if !from.HasQueue(q.DeviceID) {
		from = q.Order
	}
	for _, effect := range stored.Effects(from, c.Order, q.DeviceID) {
		if !effect.AtIntake {
			continue
		}
		if err := a.effect(ctx, c, q, effect); err != nil {
			return err
		}
		if effect.Crosses {
			a.crossing(c, q, from, effect)
		}
	}
	return nil
}

// stage assesses the resume points inside a queue's stage. Only the queue's owner leaves messages there, so they
// follow the order of devices under which the queue was last dispatched.
func (a assessment) stage(ctx context.Context, c *Channel, q cluster.StoredQueue) error {
	for _, effect := range a.next.Channel(c.ID).Effects(q.Order, c.Order, q.DeviceID) {
		if effect.AtIntake {
			continue
		}
		if err := a.effect(ctx, c, q, effect); err != nil {
			return err
		}
	}
	return nil
}

func (a assessment) effect(ctx context.Context, c *Channel, q cluster.StoredQueue, effect layout.Effect) error {
	counts, err := a.resumePoints(ctx, q)
	if err != nil {
		return err
	}
	open := counts[effect.Point]
	h := Hazard{
		channel: c.ID, key: hazardKey(c.ID, q.DeviceID, effect.Point, effect.Skips, effect.Repeats), queue: q.ID, point: effect.Point,
		present: open != cluster.OpenCounts{}, fed: effect.AtIntake, brief: effect.AtIntake && open.Errored == 0 && drainsSoon(q),
	}
	where := fmt.Sprintf("resume at the device %q", a.deviceName(c, effect.Point))
	switch {
	case effect.Point == layout.Start:
		where = "have yet to start its stage"
	case effect.Point == layout.End:
		where = "are at the end of its stage"
	case !effect.Removed && !c.Order.Resumes(q.DeviceID, effect.Point):
		where = fmt.Sprintf("can continue after the removed device %q", a.deviceName(c, effect.Point))
	}
	h.text = fmt.Sprintf("the queue %s has messages (%s) that %s, and in the new order of devices they would %s",
		a.address(c, q), describeCounts(open), where, a.describeEffect(c, effect))
	if effect.Removed {
		// Errored messages are not harmed, since they can continue at the next device.
		h.present = open.Waiting > 0
		h.text = fmt.Sprintf("the queue %s has waiting messages (%d) that %s, which is no longer in its stage, so they would be errored",
			a.address(c, q), open.Waiting, where) + ifRenamed
	}
	a.hazards = append(a.hazards, h)
	return nil
}

// crossing adds the hazard that the old version still feeds a queue while the
// new one dispatches it. Blocking this node's source does not stop other nodes or earlier queues.
func (a assessment) crossing(c *Channel, q cluster.StoredQueue, from layout.Order, effect layout.Effect) {
	fed := q.Elsewhere
	if c.old != nil && !c.old.Unconfirmed {
		queues := from.Queues()
		for _, id := range queues[:slices.Index(queues, q.DeviceID)] {
			earlier := a.next.Queue(c.ID, id)
			if earlier != nil && earlier.Counts.Queued > 0 {
				fed = true
			}
		}
	}
	a.hazards = append(a.hazards, Hazard{
		channel: c.ID, key: hazardKey(c.ID, q.DeviceID, "crossing", effect.Skips, effect.Repeats),
		present: fed && !q.Stopped, fed: true, brief: !q.Elsewhere && drainsSoon(q), crosses: true,
		text: fmt.Sprintf("a device has moved across the queue %s, which another node or an earlier queue still feeds in the old order, "+
			"so messages could %s; stop the channel until every node has the new order", a.address(c, q), a.describeEffect(c, effect)),
	})
}

// resumePoints counts a queue's open messages once for each assessment.
func (a assessment) resumePoints(ctx context.Context, q cluster.StoredQueue) (map[string]cluster.OpenCounts, error) {
	if counts, known := a.counts[q.ID]; known {
		return counts, nil
	}
	counts, err := cluster.ResumePoints(ctx, a.db, q.ID)
	if err != nil {
		return nil, errs.Database(err)
	}
	// A message that stopped at the queue itself resumes at its start.
	counts[layout.Start] = counts[layout.Start].Plus(counts[q.DeviceID])
	if a.counts == nil {
		a.counts = map[record.QueueID]map[string]cluster.OpenCounts{}
	}
	a.counts[q.ID] = counts
	return counts, nil
}

func (p *Plan) address(c *Channel, q cluster.StoredQueue) string {
	return c.File.Name + "/" + p.deviceName(c, q.DeviceID)
}

func (p *Plan) describeEffect(c *Channel, effect layout.Effect) string {
	var parts []string
	if effect.Skips != nil {
		parts = append(parts, "skip "+p.describeDevices(c, effect.Skips))
	}
	if effect.Repeats != nil {
		parts = append(parts, "repeat "+p.describeDevices(c, effect.Repeats))
	}
	return strings.Join(parts, " and ")
}

func (p *Plan) describeDevices(c *Channel, ids []string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprintf("%q", p.deviceName(c, id))
	}
	return strings.Join(names, ", ")
}

func describeCounts(open cluster.OpenCounts) string {
	return fmt.Sprintf("%d waiting and %d errored", open.Waiting, open.Errored)
}
