package search

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// QueueStatus is a queue's stored state.
type QueueStatus struct {
	Counts record.Counts
	// Owner is the name of the node that dispatches the queue, if one does.
	Owner string
	// Pause is nil unless the queue is paused.
	Pause *record.Pause
	// Stop is nil unless the queue's channel is stopped, and SourcePause unless that channel's source is paused.
	Stop, SourcePause *record.Pause
	// Head is the id of the first message that is queued, or 0.
	Head int64
	// HeadPace is set if a job with a rate has queued that message.
	HeadPace record.Pace
	// OldestWaiting is when the longest wait of a queued message began, or zero. A delay is no part of that wait.
	OldestWaiting time.Time
	// HeldKeys and PausedKeys count the keys that an error holds and that are paused, up to [record.MaxStoppedKeys].
	HeldKeys, PausedKeys int
	// NextDue is when the first delayed message is due, or zero.
	NextDue time.Time
}

// QueueStatuses returns the state of each of the queues.
func QueueStatuses(ctx context.Context, db *repository.DB, queues []record.QueueID) (map[record.QueueID]QueueStatus, error) {
	rows, _ := db.Console.Query(ctx, `
		SELECT q.id, coalesce((SELECT name FROM sluice.node WHERE id = q.owner), ''), q.paused_at, q.paused_by, q.pause_reason,
		       coalesce(head.id, 0), CASE WHEN c.queued > 0 THEN `+fragment.WaitingSinceSQL+` END,
		       coalesce(head.pace_job, 0), coalesce(head.pace_gap, 0),
		       CASE WHEN c.delayed > 0 THEN (SELECT due_at FROM sluice.pending WHERE queue_id = q.id AND delayed ORDER BY due_at LIMIT 1) END,
		       (SELECT count(*) FROM (
		           SELECT DISTINCT held_key FROM sluice.outcome WHERE queue_id = q.id AND held_key IS NOT NULL LIMIT $2) k),
		       (SELECT count(*) FROM (SELECT FROM sluice.paused_key WHERE queue_id = q.id LIMIT $2) k),
		       stop.halted_at, coalesce(stop.halted_by, ''), coalesce(stop.reason, ''),
		       source.halted_at, coalesce(source.halted_by, ''), coalesce(source.reason, ''), c.*
		FROM sluice.queue q
		LEFT JOIN sluice.halt stop ON stop.channel = q.channel_id AND stop.part = 'channel'
		LEFT JOIN sluice.halt source ON source.channel = q.channel_id AND source.part = 'source',
		LATERAL `+fragment.CountsSQL+` c
		LEFT JOIN LATERAL (
			SELECT * FROM (SELECT * FROM `+fragment.FirstQueuedSQL("q.id", "1")+` first OFFSET 0) first WHERE c.queued > 0 OFFSET 0) head ON true
		WHERE q.id = ANY ($1)`, queues, record.MaxStoppedKeys)
	statuses := make(map[record.QueueID]QueueStatus, len(queues))
	var id record.QueueID
	var s QueueStatus
	var pause, stop, source pauseRow
	var queued, due *time.Time
	targets := append([]any{&id, &s.Owner, &pause.at, &pause.by, &pause.reason, &s.Head, &queued,
		&s.HeadPace.Job, (*int64)(&s.HeadPace.Gap), &due, &s.HeldKeys, &s.PausedKeys,
		&stop.at, &stop.by, &stop.reason, &source.at, &source.by, &source.reason}, fragment.CountTargets(&s.Counts)...)
	_, err := pgx.ForEachRow(rows, targets, func() error {
		s.Pause = pause.get()
		s.OldestWaiting = pg.TimeOrZero(queued)
		s.NextDue = pg.TimeOrZero(due)
		s.Stop = stop.get()
		s.SourcePause = source.get()
		statuses[id] = s
		return nil
	})
	return statuses, err
}
