package messages

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Probe is a message that is sent before earlier ones, to learn whether a device works. The probe is stored before
// the send. So even after a change of owner, the earlier messages are not delivered after it.
type Probe struct {
	Message int64
	// Position is that of Message.
	Position int64
	// First is the position of the first of the earlier messages. They have this Key, or any key if it is empty.
	First int64
	Key   string
	// Device is the device's ID.
	Device  string
	Outcome ProbeOutcome
}

// A ProbeOutcome is the reason why a probe's earlier messages must be errored. It is empty while there is no such
// reason.
type ProbeOutcome string

// The outcomes of a probe.
const (
	ProbePassed     ProbeOutcome = "passed"
	ProbeUnanswered ProbeOutcome = "unanswered"
)

// Probes returns the probes that an earlier owner of the queue left unfinished.
func Probes(ctx context.Context, db *repository.DB, queue record.QueueID) (probes []Probe, err error) {
	var batch pgx.Batch
	var p Probe
	pg.AddQuery(&batch, `
		SELECT message_id, coalesce((SELECT fix_position FROM sluice.message WHERE queue_id = $1 AND id = message_id), message_id),
		       first_id, key, device, outcome
		FROM sluice.probe WHERE queue_id = $1 ORDER BY message_id`,
		[]any{int32(queue)}, []any{&p.Message, &p.Position, &p.First, &p.Key, &p.Device, &p.Outcome},
		func() { probes = append(probes, p) })
	err = db.Send(ctx, &batch)
	return probes, err
}

// BeginProbe stores a probe. The [Settlement] of its message later stores its outcome.
func BeginProbe(ctx context.Context, db *repository.DB, lease repository.Lease, p Probe) error {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch)
	batch.Queue(`
		INSERT INTO sluice.probe (queue_id, message_id, first_id, key, device, outcome) VALUES ($1, $2, $3, $4, $5, '')
		ON CONFLICT DO NOTHING`, int32(lease.Queue), p.Message, p.First, p.Key, p.Device)
	return repository.TranslateError(db.Send(ctx, &batch))
}

// EndProbe deletes the probe of a message.
func EndProbe(ctx context.Context, db *repository.DB, lease repository.Lease, message int64) error {
	var batch pgx.Batch
	batch.Queue(`SELECT `+fragment.FenceSQL, int32(lease.Queue), lease.Epoch)
	addProbeOutcome(&batch, lease.Queue, &Probe{Message: message})
	return repository.TranslateError(db.Send(ctx, &batch))
}

// addProbeOutcome adds the statement that stores a probe's outcome, or deletes the probe if its outcome is empty.
func addProbeOutcome(batch *pgx.Batch, queue record.QueueID, p *Probe) {
	if p.Outcome == "" {
		batch.Queue(`DELETE FROM sluice.probe WHERE queue_id = $1 AND message_id = $2`, int32(queue), p.Message)
		return
	}
	batch.Queue(`UPDATE sluice.probe SET outcome = $3 WHERE queue_id = $1 AND message_id = $2`, int32(queue), p.Message, string(p.Outcome))
}
