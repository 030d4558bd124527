package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Probe is a message that is sent ahead of earlier ones, to learn whether a device works.
// It is stored before the send, so that the next owner does not deliver those after it.
type Probe struct {
	Message int64
	// First is the first of the earlier messages. They have this Key, or any if it is empty.
	First int64
	Key   string
	// Device is the device's ID.
	Device  string
	Outcome ProbeOutcome
}

// A ProbeOutcome is why a probe's earlier messages must be errored. It is empty if there is no reason to, or none yet.
type ProbeOutcome string

// The outcomes of a probe.
const (
	ProbePassed     ProbeOutcome = "passed"
	ProbeUnanswered ProbeOutcome = "unanswered"
)

// Probes returns those that an earlier owner has left unfinished.
func (db *DB) Probes(ctx context.Context, queue QueueID) (probes []Probe, err error) {
	var batch pgx.Batch
	var p Probe
	queueEach(&batch, `SELECT message_id, first_id, key, device, outcome FROM sluice.probe WHERE queue_id = $1 ORDER BY message_id`,
		[]any{int32(queue)}, []any{&p.Message, &p.First, &p.Key, &p.Device, &p.Outcome},
		func() { probes = append(probes, p) })
	err = db.send(ctx, &batch)
	return probes, err
}

// BeginProbe stores a probe. A [Settlement] of its message gives its outcome.
func (db *DB) BeginProbe(ctx context.Context, lease Lease, p Probe) error {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch)
	batch.Queue(`
		INSERT INTO sluice.probe (queue_id, message_id, first_id, key, device, outcome) VALUES ($1, $2, $3, $4, $5, '')
		ON CONFLICT DO NOTHING`, int32(lease.Queue), p.Message, p.First, p.Key, p.Device)
	return refusal(db.send(ctx, &batch))
}

// EndProbe forgets a probe.
func (db *DB) EndProbe(ctx context.Context, lease Lease, message int64) error {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fenceSQL, int32(lease.Queue), lease.Epoch)
	queueProbeOutcome(&batch, lease.Queue, &Probe{Message: message})
	return refusal(db.send(ctx, &batch))
}

// queueProbeOutcome stores a probe's outcome, or forgets a probe that has none.
func queueProbeOutcome(batch *pgx.Batch, queue QueueID, p *Probe) {
	if p.Outcome == "" {
		batch.Queue(`DELETE FROM sluice.probe WHERE queue_id = $1 AND message_id = $2`, int32(queue), p.Message)
		return
	}
	batch.Queue(`UPDATE sluice.probe SET outcome = $3 WHERE queue_id = $1 AND message_id = $2`, int32(queue), p.Message, string(p.Outcome))
}
