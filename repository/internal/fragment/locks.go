package fragment

// The classes of advisory lock. These locks have two keys, of which the class is the first. A node's own lock has a
// single key, so it cannot collide with them.
const (
	// LockIntake lets one commit at a time add messages to a queue. Its second key is the queue's id.
	LockIntake = 0x534c_0001 + iota
	// LockSchema lets one node at a time migrate the schema.
	LockSchema
	// LockFold guards the folding of tallies with the second key 0, and the writing of samples with 1.
	LockFold
	// LockServerQuota lets one commit at a time check the quota of all queues.
	LockServerQuota
	// LockSweep lets one node at a time delete expired rows with the second key 0, and count jobs' results with 1.
	LockSweep
	// LockSpans lets one node at a time extend the spans.
	LockSpans
	// LockCatalog lets one node at a time change the catalog.
	LockCatalog = 0x534c_0100
)

// HintChannel is the channel of NOTIFY. Its payload is the id of a queue whose owner has something new to read.
const HintChannel = "sluice"
