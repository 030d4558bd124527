package layout

import (
	"maps"
	"slices"
)

// An Effect is what a new order does to the messages at one resume point.
type Effect struct {
	Point string
	// Removed says that the edit removes the point from the queue's stage. A separate
	// Effect lists what its messages would skip if they continued at the next device.
	Removed bool
	// Skips has the IDs of the devices that the messages would miss, and Repeats of those that they would pass twice.
	Skips, Repeats []string
	// AtIntake says that the point is at or before the queue's start. Any node can store a message at such a point.
	AtIntake bool
	// Crosses says that a device has moved from one side of the queue to the other.
	Crosses bool
}

// Effects compares two orders for the messages of one queue, and returns the
// resume points that they treat differently. A device that is new in an earlier
// stage does not count, since the messages of that stage have been settled.
func (c *Channel) Effects(from, to Order, queue string) (effects []Effect) {
	oldPoints := from.points(queue)
	newPoints := to.points(queue)
	if oldPoints == nil || newPoints == nil {
		return nil
	}
	all := maps.Clone(oldPoints)
	maps.Copy(all, newPoints)
	for _, d := range c.Devices {
		if _, removedEarlier := c.RemovedPoints[leftKey(queue, d.ID)]; removedEarlier {
			all[d.ID] = 0
		}
	}
	for _, point := range slices.Sorted(maps.Keys(all)) {
		oldIndex, existed := oldPoints[point]
		newIndex, exists := newPoints[point]
		done, removedEarlier := c.RemovedPoints[leftKey(queue, point)]
		if existed {
			done = from.before(oldIndex)
		} else if !removedEarlier {
			continue
		}
		e := Effect{Point: point, AtIntake: point == Start || (existed && oldIndex < from.index(queue))}
		if exists {
			e.Skips, e.Repeats = compare(from, to, queue, done, newIndex)
		} else {
			if existed {
				effects = append(effects, Effect{Point: point, AtIntake: e.AtIntake, Removed: true})
			}
			var ok bool
			newIndex, e.Skips, ok = continueAfter(from, to, queue, done)
			if !ok {
				continue
			}
			e.Skips = without(e.Skips, []string{point})
			if !existed {
				// What an earlier edit made them skip was counted then.
				_, skipped, _ := continueAfter(from, from, queue, done)
				e.Skips = without(e.Skips, skipped)
			}
		}
		e.Crosses = point == Start && (e.Repeats != nil || slices.ContainsFunc(e.Skips, from.Has))
		e.Repeats = append(e.Repeats, c.restoredDevices(from, to[newIndex:], done, point)...)
		if e.Skips != nil || e.Repeats != nil {
			effects = append(effects, e)
		}
	}
	return effects
}

// restoredDevices returns the devices in rest that an earlier edit removed and this one restores, and that a message
// at the point may have passed before they were removed. It may have if it is now beyond their old position.
func (c *Channel) restoredDevices(from, rest Order, done []string, point string) (ids []string) {
	reached := func(id string) bool { return id == point || slices.Contains(done, id) }
	for _, l := range rest {
		if !from.Has(l.ID) && !slices.Contains(done, l.ID) && slices.ContainsFunc(c.Removed[l.ID], reached) {
			ids = append(ids, l.ID)
		}
	}
	return ids
}

func without(ids, others []string) (rest []string) {
	for _, id := range ids {
		if !slices.Contains(others, id) {
			rest = append(rest, id)
		}
	}
	return rest
}

// continueAfter finds where a message continues that has passed the devices done. It returns the index in the order
// to that follows all of those in the queue's stage, and the devices that the message then skips.
// ok is false if the message would repeat a device.
func continueAfter(from, to Order, queue string, done []string) (index int, skips []string, ok bool) {
	index, _, end := to.stage(queue)
	for i := index; i < end; i++ {
		if slices.Contains(done, to[i].ID) {
			index = i + 1
		}
	}
	skips, repeats := compare(from, to, queue, done, index)
	if repeats != nil {
		return 0, nil, false
	}
	return index, skips, true
}

// compare returns the devices that a message skips and repeats,
// if it has passed the devices done and resumes at an index of the order to.
func compare(from, to Order, queue string, done []string, index int) (skips, repeats []string) {
	first, _, _ := to.stage(queue)
	for i, l := range to {
		passed := slices.Contains(done, l.ID)
		switch {
		case l.Role != "":
		case i >= index && passed:
			repeats = append(repeats, l.ID)
		case i < index && !passed && (i >= first || from.Has(l.ID)):
			skips = append(skips, l.ID)
		}
	}
	return skips, repeats
}

// A Continuation is where a message continues after its device was removed.
type Continuation struct {
	// Point is the resume point, and Device the one that runs there, if any is left in the stage.
	Point, Device string
	// Skips are the devices before it that the message has not passed.
	Skips []string
}

// Continuation finds where a message continues that stopped at a removed device: after all devices
// that it had passed. ok is false if those are not known, or if one of them is now in a later stage.
func (c *Channel) Continuation(order Order, queue, removed string) (next Continuation, ok bool) {
	done, known := c.RemovedPoints[leftKey(queue, removed)]
	if !known || !order.HasQueue(queue) || order.Resumes(queue, removed) {
		return next, false
	}
	index, skips, ok := continueAfter(nil, order, queue, done)
	if !ok {
		return next, false
	}
	_, at, end := order.stage(queue)
	if index == at {
		index++
	}
	next = Continuation{Point: End, Skips: skips}
	if index < end {
		next.Point = order[index].ID
		next.Device = order[index].ID
	}
	if index == at+1 {
		next.Point = Start
	}
	return next, true
}

func leftKey(queue, point string) string { return queue + "/" + point }
