package layout

import (
	"maps"
	"slices"
)

// An Effect is what a new order does to the messages at one resume point.
type Effect struct {
	Point string
	// Gone says that the queue's stage no longer has the point.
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
	both := maps.Clone(was)
	maps.Copy(both, is)
	for _, point := range slices.Sorted(maps.Keys(both)) {
		old, existed := was[point]
		now, exists := is[point]
		done, left := c.Left[leftKey(queue, point)]
		e := Effect{Point: point, AtIntake: point == Start || existed && old < from.index(queue)}
		switch {
		case !exists:
			e.Gone = true
		case existed:
			e.Skips, e.Repeats = compare(from, to, queue, from.before(old), now)
		case left:
			e.Skips, e.Repeats = compare(from, to, queue, done, now)
		}
		e.Crosses = point == Start && (e.Repeats != nil || slices.ContainsFunc(e.Skips, from.Has))
		if e.Gone || e.Skips != nil || e.Repeats != nil {
			effects = append(effects, e)
		}
	}
	return effects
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
	index, at, end := order.stage(queue)
	for i := index; i < end; i++ {
		if slices.Contains(done, order[i].ID) {
			index = i + 1
		}
	}
	skips, repeats := compare(nil, order, queue, done, index)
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
	return next, repeats == nil
}

func leftKey(queue, point string) string { return queue + "/" + point }
