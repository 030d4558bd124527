package layout

import (
	"maps"
	"slices"
)

// maxNodes limits the length of [Channel.Nodes], because containers get a new name at each start.
const maxNodes = 16

// A Channel is what the database remembers of a channel.
type Channel struct {
	Identity
	// Devices has every device that the channel ever had.
	Devices []Identity `json:"devices"`
	// Order is the order of the devices in the last file that a node was allowed to run.
	Order Order `json:"order,omitempty"`
	// Settings are those of the same file.
	Settings Settings `json:"settings,omitzero"`
	// Removed has, for each device that an edit removed, the devices that came after it.
	Removed map[string][]string `json:"removed,omitempty"`
	// RemovedPoints has, for each resume point that an edit removed from a queue, the devices that came before it.
	RemovedPoints map[string][]string `json:"left,omitempty"`
	// Accepted has the keys of the risks that an operator has confirmed for Order.
	Accepted []string `json:"accepted,omitempty"`
	// New says that no node has been allowed to run the channel yet.
	New bool `json:"new,omitempty"`
	// File and Nodes say where the channel was loaded.
	File  string   `json:"file,omitempty"`
	Nodes []string `json:"nodes,omitempty"`
}

// Settings has the settings whose change can harm stored messages. Each list has the IDs of the queues that have that setting.
type Settings struct {
	Synchronous []string `json:"synchronous,omitempty"`
	Hold        []string `json:"hold,omitempty"`
	Dedup       []string `json:"dedup,omitempty"`
	// Source is a digest of the source's settings. Split is one of the settings of the device after it, if that reads files in pieces.
	Source string `json:"source,omitempty"`
	Split  string `json:"split,omitempty"`
}

// An Outline is the names of a channel and its devices, as a file gives them.
type Outline struct {
	Claim
	Devices []Claim
	// Roles has an entry for each device.
	Roles []Role
}

// WithDevices resolves the identities of a file's devices. It returns the channel with their current
// names, and the file's order. hasMessages reports whether a device is a queue with stored messages.
func (c Channel) WithDevices(file Outline, hasMessages func(device string) bool) (Channel, Order) {
	var ids []string
	ids, c.Devices = Resolve(c.Devices, file.Devices, func(renamed, existing string) bool {
		switch {
		case c.Order.Has(renamed):
			return true
		case c.Order == nil, c.Order.HasQueue(existing):
			return !hasMessages(existing)
		}
		return !c.Order.Has(existing)
	})
	order := make(Order, len(ids))
	for i, id := range ids {
		order[i] = Link{id, file.Roles[i]}
	}
	return c, order
}

// Adopt returns the channel as it is once a node may run the given order. confirmed has the risks that an operator has accepted.
func (c Channel) Adopt(order Order, confirmed []string, file, node string) Channel {
	if !slices.Equal(c.Order, order) {
		c.RemovedPoints = c.pointsRemovedBy(order)
		c.Removed = c.devicesRemovedBy(order)
		c.Accepted = nil
	}
	c.Accepted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Accepted, confirmed))))
	c.Order = order
	c.New = false
	c.File = file
	if !slices.Contains(c.Nodes, node) {
		c.Nodes = slices.Concat(c.Nodes[max(0, len(c.Nodes)+1-maxNodes):], []string{node})
	}
	return c
}

// pointsRemovedBy returns [Channel.RemovedPoints] with the resume points that a new order removes.
func (c Channel) pointsRemovedBy(order Order) map[string][]string {
	left := map[string][]string{}
	maps.Copy(left, c.RemovedPoints)
	for _, queue := range c.Order.Queues() {
		for point, index := range c.Order.points(queue) {
			if point != Start && point != End && !order.Resumes(queue, point) {
				left[leftKey(queue, point)] = c.Order.before(index)
			}
		}
	}
	return left
}

// devicesRemovedBy returns [Channel.Removed] with the devices that a new order removes.
func (c Channel) devicesRemovedBy(order Order) map[string][]string {
	removed := map[string][]string{}
	maps.Copy(removed, c.Removed)
	ids := c.Order.before(len(c.Order))
	for i, l := range c.Order {
		if l.Role == "" && !order.Has(l.ID) {
			removed[l.ID] = ids[i+1:]
		}
	}
	return removed
}

// Resembles reports whether a new channel is probably this one under another name.
// It is if at least two of these are the same: the file, the devices, and the node.
func (c *Channel) Resembles(order Order, file, node string) bool {
	matches := 0
	for _, same := range []bool{c.File == file, slices.Equal(c.Order, order), slices.Contains(c.Nodes, node)} {
		if same {
			matches++
		}
	}
	return matches >= 2
}
