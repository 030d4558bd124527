package repository

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A Part is what an operator can halt in a channel, besides its queues and keys.
type Part string

// The parts. Each is halted by itself, so ending one halt leaves the others as they were.
const (
	WholeChannel Part = "channel"
	Source       Part = "source"
)

// HaltHint is the hint, in a queue's place, that some part was halted or let go.
const HaltHint QueueID = 0

// stoppedChannelSQL says whether the channel of the queue q is stopped.
const stoppedChannelSQL = `(SELECT true FROM sluice.halt WHERE channel = q.channel_id AND part = '` + string(WholeChannel) + `') IS NOT NULL`

// pausedSourceSQL says whether the source of that channel is paused.
const pausedSourceSQL = `(SELECT true FROM sluice.halt WHERE channel = q.channel_id AND part = '` + string(Source) + `') IS NOT NULL`

// Halt stops a part of the channel with an ID, and returns the new revisions of its queues.
// A part that is halted already keeps its first halt.
func (db *DB) Halt(ctx context.Context, channel string, part Part, by, reason string) (map[QueueID]int64, error) {
	return db.changeHalt(ctx, `INSERT INTO sluice.halt (channel, part, halted_by, reason) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		channel, string(part), text(by), text(reason))
}

// EndHalt lets a part of a channel go on, and returns the new revisions of its queues.
func (db *DB) EndHalt(ctx context.Context, channel string, part Part) (map[QueueID]int64, error) {
	return db.changeHalt(ctx, `DELETE FROM sluice.halt WHERE channel = $1 AND part = $2`, channel, string(part))
}

func (db *DB) changeHalt(ctx context.Context, change string, args ...any) (map[QueueID]int64, error) {
	rows, _ := db.desk.Query(ctx, `
		WITH changed AS (`+change+`)
		UPDATE sluice.queue SET revision = revision + 1 WHERE channel_id = $1
		RETURNING id, revision, pg_notify('`+hintChannel+`', id::text), pg_notify('`+hintChannel+`', '0')`, args...)
	revisions := map[QueueID]int64{}
	var id QueueID
	var revision int64
	_, err := pgx.ForEachRow(rows, []any{&id, &revision, nil, nil}, func() error {
		revisions[id] = revision
		return nil
	})
	return revisions, err
}

// Halted returns the IDs of the channels whose source must not run, as either part is halted.
func (db *DB) Halted(ctx context.Context) (channels []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, deskTimeout)
	defer cancel()
	err = db.pulse.QueryRow(ctx, `SELECT ARRAY(SELECT channel FROM sluice.halt ORDER BY channel)`).Scan(&channels)
	return channels, err
}
