package layout

import (
	"maps"
	"slices"
)

// An Effect is what a new order does to the messages at one resume point.
type Effect struct {
	Point string
	// Gone says that the edit removes the point from the queue's stage. What its
	// messages would skip by continuing at the next device is another Effect.
	Gone bool
	// Skips and Repeats hold IDs of devices.
	Skips, Repeats []string
	// AtIntake says that the point is the queue's start or ahead of it, where any node can leave a message.
	AtIntake bool
	// Crosses says that a device has moved from one side of the queue to the other.
	Crosses bool
}

// Effects compares two orders for the messages of one queue, and returns the
// resume points that they treat differently. A device that is new in an earlier
// stage does not count, since the messages of that stage have been settled.
func (c *Channel) Effects(from, to Order, queue string) (effects []Effect) {
	was, is := from.points(queue), to.points(queue)
	if was == nil || is == nil {
		return nil
	}
	all := maps.Clone(was)
	maps.Copy(all, is)
	for _, d := range c.Devices {
		if _, left := c.Left[leftKey(queue, d.ID)]; left {
			all[d.ID] = 0
		}
	}
	for _, point := range slices.Sorted(maps.Keys(all)) {
		old, existed := was[point]
		now, exists := is[point]
		done, left := c.Left[leftKey(queue, point)]
		if existed {
			done = from.before(old)
		} else if !left {
			continue
		}
		e := Effect{Point: point, AtIntake: point == Start || existed && old < from.index(queue)}
		if exists {
			e.Skips, e.Repeats = compare(from, to, queue, done, now)
		} else {
			if existed {
				effects = append(effects, Effect{Point: point, AtIntake: e.AtIntake, Gone: true})
			}
			var ok bool
			now, e.Skips, ok = continuing(from, to, queue, done)
			if !ok {
				continue
			}
			e.Skips = without(e.Skips, []string{point})
			if !existed {
				// What an earlier edit made them skip was counted then.
				_, skipped, _ := continuing(from, from, queue, done)
				e.Skips = without(e.Skips, skipped)
			}
		}
		e.Crosses = point == Start && (e.Repeats != nil || slices.ContainsFunc(e.Skips, from.Has))
		e.Repeats = append(e.Repeats, c.putBack(from, to[now:], done, point)...)
		if e.Skips != nil || e.Repeats != nil {
			effects = append(effects, e)
		}
	}
	return effects
}

// putBack returns the devices of rest that an earlier edit removed, and that
// a message at the point may have passed before that, since it has got beyond their old place.
func (c *Channel) putBack(from, rest Order, done []string, point string) (ids []string) {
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

// continuing returns the index of the order to after all of the devices done in the queue's stage,
// and what a message skips that goes on there. It cannot go on if it would repeat a device.
func continuing(from, to Order, queue string, done []string) (index int, skips []string, ok bool) {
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

// compare is for a message that has passed the devices done, and resumes at an index of the order to.
func compare(from, to Order, queue string, done []string, index int) (skips, repeats []string) {
	first, _, _ := to.stage(queue)
	for i, l := range to {
		switch passed := slices.Contains(done, l.ID); {
		case l.Role != "":
		case i >= index && passed:
			repeats = append(repeats, l.ID)
		case i < index && !passed && (i >= first || from.Has(l.ID)):
			skips = append(skips, l.ID)
		}
	}
	return skips, repeats
}

// A Continuation is where a message goes on when its device has been removed.
type Continuation struct {
	// Point is the resume point, and Device the one that runs there, if any is left in the stage.
	Point, Device string
	// Skips are the devices before it that the message has not passed.
	Skips []string
}

// Continuation finds the place after all devices that a message had passed when it reached a
// removed one. There is none if those are not known, or if one of them is now in a later stage.
func (c *Channel) Continuation(order Order, queue, removed string) (next Continuation, ok bool) {
	done, known := c.Left[leftKey(queue, removed)]
	if !known || !order.HasQueue(queue) || order.Resumes(queue, removed) {
		return next, false
	}
	index, skips, ok := continuing(nil, order, queue, done)
	if !ok {
		return next, false
	}
	_, at, end := order.stage(queue)
	if index == at {
		index++
	}
	next = Continuation{Point: End, Skips: skips}
	if index < end {
		next.Point, next.Device = order[index].ID, order[index].ID
	}
	if index == at+1 {
		next.Point = Start
	}
	return next, true
}

func leftKey(queue, point string) string { return queue + "/" + point }
