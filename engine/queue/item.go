package queue

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
)

// An item is a message in memory, from its intake until it is stored, or from its load until its attempt is settled.
type item struct {
	// row is what the database has of the message, or is about to have.
	row record.Message
	// message is what the devices work on.
	message *devices.Message
	// resumeBody and resumeMeta are the body and the metadata at the stored resume point. They are used to detect changes.
	resumeBody []byte
	resumeMeta devices.Metadata

	// verdict is the answer for the source, once the item is stored.
	verdict devices.Verdict
	// arrival is set together with verdict, unless the message was stored before.
	arrival Arrival
	// strict says that the item runs in a segment that keeps all keys in one order.
	strict bool
	// cached says that the item came straight from its intake, and was not read from the database.
	cached bool
}

// newItem pairs a stored message with its content at the resume point.
func newItem(row record.Message, m *devices.Message) *item {
	return &item{row: row, message: m, resumeBody: m.Body(), resumeMeta: m.Meta}
}

// loadedItem returns the item for a message that was read from the database.
func loadedItem(row *record.Message) *item {
	it := newItem(*row, row.AsFinal())
	it.dropReceived()
	return it
}

// dropReceived frees the content as received, which only the insert needs.
func (it *item) dropReceived() {
	it.row.Body = nil
	it.row.Meta = ""
	it.row.Fields = nil
}

// setProgress moves the resume point of an item that is not stored yet to where its message is now.
func (it *item) setProgress(p record.Progress) {
	it.row.Progress = p
	it.resumeBody = it.message.Body()
	it.resumeMeta = it.message.Meta
}

// beginAttempt returns the item's next attempt, which starts at its resume point.
func (it *item) beginAttempt(s *stage.Stage) *stage.Attempt {
	row := &it.row
	it.message.Attempt = int(row.Attempts) + 1
	return &stage.Attempt{
		Message:    it.message,
		Identity:   stage.StoredIdentity(it.message),
		Device:     s.IDs.Name(row.Device),
		Hops:       row.Hops,
		LoopFanOut: row.LoopFanOut,
		Failures:   row.Failures,
		Cancels:    row.Cancels,
		Doubt:      row.Doubt,
		Requeues:   row.Requeues,
	}
}

// A group is the items that one message became at intake: itself, its parts,
// or none if it only started a fetcher. A group is stored whole or not at all.
// The writer also joins the groups of one commit into one.
type group []*item

// size is the bytes that the group adds to a commit.
func (g group) size() (size int) {
	for _, it := range g {
		size += len(it.row.Body) + len(it.row.Meta) + int(it.row.ExtraSize())
	}
	return size
}

// backlog is what the group counts for under a quota.
func (g group) backlog() (total record.Backlog) {
	for _, it := range g {
		total = total.Plus(it.row.Backlog())
	}
	return total
}
