package layout

import "slices"

// The resume points that are not a device's ID.
const (
	// Start is the first device after the queue.
	Start = ""
	// Top is the first device after the source.
	Top = "^"
	// End is after the last device of the queue's stage.
	End = "$"
)

// A Role is what a device does in its channel. It is empty for a processor.
type Role string

// The roles.
const (
	Source Role = "source"
	Queue  Role = "queue"
)

// A Link is one device in an [Order].
type Link struct {
	ID   string `json:"id"`
	Role Role   `json:"role,omitempty"`
}

// An Order is a channel's devices from first to last. It is nil if it is not known.
type Order []Link

func (o Order) index(id string) int {
	return slices.IndexFunc(o, func(l Link) bool { return l.ID == id })
}

// Has reports whether the device is in the order.
func (o Order) Has(id string) bool { return o.index(id) >= 0 }

// HasQueue reports whether the device is in the order as a queue.
func (o Order) HasQueue(id string) bool { return slices.Contains(o, Link{id, Queue}) }

// Queues returns the IDs of the queues.
func (o Order) Queues() (ids []string) {
	for _, l := range o {
		if l.Role == Queue {
			ids = append(ids, l.ID)
		}
	}
	return ids
}

// Source returns the ID of the source, or "" if there is none.
func (o Order) Source() string {
	if len(o) == 0 || o[0].Role != Source {
		return ""
	}
	return o[0].ID
}

// stage returns the indexes of a queue's first device, of the queue, and of the
// next queue or the end. Only the first queue has devices before it.
func (o Order) stage(queue string) (first, at, end int) {
	at = o.index(queue)
	first = at
	if o.Queues()[0] == queue {
		first = slices.IndexFunc(o, func(l Link) bool { return l.Role != Source })
	}
	end = at + 1
	for end < len(o) && o[end].Role != Queue {
		end++
	}
	return first, at, end
}

// points returns each resume point of a queue's messages, with its index in the order.
func (o Order) points(queue string) map[string]int {
	if !o.HasQueue(queue) {
		return nil
	}
	first, at, end := o.stage(queue)
	points := map[string]int{Start: at + 1, End: end}
	for i := first; i <= end && i < len(o); i++ {
		if i != at {
			points[o[i].ID] = i
		}
	}
	return points
}

// Resumes reports whether a message of the queue can resume at the point. It is also true for the
// source. A message that was errored there has no body and never resumes, so no edit can affect it.
func (o Order) Resumes(queue, point string) bool {
	_, known := o.points(queue)[point]
	special := point == Top || point == queue || slices.Contains(o, Link{point, Source})
	return known || (special && o.HasQueue(queue))
}

// before returns the IDs up to an index.
func (o Order) before(index int) []string {
	ids := make([]string, index)
	for i := range ids {
		ids[i] = o[i].ID
	}
	return ids
}
