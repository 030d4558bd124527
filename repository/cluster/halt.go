package cluster

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A Part is what an operator can halt in a channel, besides its queues and keys.
type Part string

// The parts that can be halted. They are independent: ending one halt does not end the other.
const (
	WholeChannel Part = "channel"
	Source       Part = "source"
)

// HaltHint is a hint that names no queue. It says that a halt has begun or ended.
const HaltHint record.QueueID = 0

// Halt stops a part of the channel that has the ID, and returns the new revisions of the channel's queues. A part that
// is already halted keeps its first halt, and there are then no revisions.
func Halt(ctx context.Context, db *repository.DB, channel string, part Part, by, reason string) (map[record.QueueID]int64, error) {
	return changeHalt(ctx, db, `INSERT INTO sluice.halt (channel, part, halted_by, reason) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		channel, string(part), record.ValidText(by), record.ValidText(reason))
}

// EndHalt resumes a part of a channel, and returns the new revisions of the channel's queues.
// There are none if the part was not halted.
func EndHalt(ctx context.Context, db *repository.DB, channel string, part Part) (map[record.QueueID]int64, error) {
	return changeHalt(ctx, db, `DELETE FROM sluice.halt WHERE channel = $1 AND part = $2`, channel, string(part))
}

// changeHalt runs the statement change, whose $1 is the channel's ID, and notifies the nodes.
func changeHalt(ctx context.Context, db *repository.DB, change string, args ...any) (map[record.QueueID]int64, error) {
	rows, _ := db.Console.Query(ctx, `
		WITH changed AS (`+change+` RETURNING part)
		UPDATE sluice.queue SET revision = revision + 1 WHERE channel_id = $1 AND EXISTS (SELECT FROM changed)
		RETURNING id, revision, pg_notify('`+fragment.HintChannel+`', id::text), pg_notify('`+fragment.HintChannel+`', '0')`, args...)
	revisions := map[record.QueueID]int64{}
	var id record.QueueID
	var revision int64
	_, err := pgx.ForEachRow(rows, []any{&id, &revision, nil, nil}, func() error {
		revisions[id] = revision
		return nil
	})
	return revisions, err
}

// HaltedChannels returns the IDs of the channels whose source must not run, because the source or the whole channel is halted.
func HaltedChannels(ctx context.Context, db *repository.DB) (channels []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, repository.ConsoleTimeout)
	defer cancel()
	err = db.Health.QueryRow(ctx, `SELECT ARRAY(SELECT channel FROM sluice.halt ORDER BY channel)`).Scan(&channels)
	return channels, err
}
