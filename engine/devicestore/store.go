package devicestore

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/health"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
)

// A Store gives devices their durable state.
type Store struct {
	db       *repository.DB
	database *health.Database
	// remember is how long a source's message id is kept, to detect redeliveries.
	remember time.Duration
}

// New returns a store whose calls wait and retry during an outage of the database.
func New(db *repository.DB, database *health.Database, remember time.Duration) *Store {
	return &Store{db: db, database: database, remember: remember}
}

// Receipts returns the receipts of the device with an ID. queue is the one that the device emits into, or 0.
func (s *Store) Receipts(queue record.QueueID, device string) devices.Receipts {
	return receipts{Store: s, queue: queue, device: device}
}

// Journal returns the journal of a device in a queue's stage.
func (s *Store) Journal(queue record.QueueID) devices.Journal { return journal{s, queue} }

// SourceState returns the state of the source before a queue. epoch returns that of the lease under which the source
// runs, or 0 if it runs on every node.
func (s *Store) SourceState(queue record.QueueID, epoch func() int64) devices.State {
	return sourceState{Store: s, queue: queue, epoch: epoch}
}
