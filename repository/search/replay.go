package search

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// The limits of one [ReadNext]. The last message may exceed readBytes.
const (
	readMessages = 500
	readBytes    = 8 << 20
)

// An IDRange is the ids of one queue that remain to be read: those above After, up to and including Last.
type IDRange struct {
	// Queue is the ID of the queue's device.
	Queue       string
	After, Last int64
	id          record.QueueID
}

// IDRanges returns a range for each stored queue of the channel that has the ID. It covers the messages that are
// stored now and may be within the filter's times.
func IDRanges(ctx context.Context, r *repository.Reader, channel string, f record.Filter) ([]IDRange, error) {
	ctx, cancel := context.WithTimeout(ctx, repository.WorkTimeout)
	defer cancel()
	rows, _ := r.Conn.Query(ctx, `
		SELECT device_id, id, coalesce((SELECT id - 1 FROM sluice.message WHERE queue_id = q.id ORDER BY id LIMIT 1), 0),
		       coalesce((SELECT id FROM sluice.message WHERE queue_id = q.id ORDER BY id DESC LIMIT 1), 0)
		FROM sluice.queue q WHERE channel_id = $1`, channel)
	all, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s IDRange, err error) {
		err = row.Scan(&s.Queue, &s.id, &s.After, &s.Last)
		return s, err
	})
	if err != nil {
		return nil, err
	}
	for i := range all {
		s := &all[i]
		first, err := boundaryID(ctx, r, *s, f, false)
		if err != nil {
			return nil, err
		}
		last, err := boundaryID(ctx, r, *s, f, true)
		if err != nil {
			return nil, err
		}
		s.After = min(max(s.After, first-1), last)
		s.Last = last
	}
	return all, nil
}

// boundaryID returns the first or the last id of the range that may be within the filter's times, or 0.
func boundaryID(ctx context.Context, r *repository.Reader, s IDRange, f record.Filter, last bool) (id int64, err error) {
	query := idQuery{queue: s.id, above: s.After, below: s.Last + 1, newestFirst: last, limit: 1, times: f}
	sql, args := query.sql(`id`, fromTable(`sluice.message`))
	err = r.Conn.QueryRow(ctx, `SELECT coalesce((`+sql+`), 0)`, args...).Scan(&id)
	return id, err
}

// ReadNext returns the range's next messages that match the filter's times and state, and advances the range past
// them. It may return none before the range has ended.
func ReadNext(ctx context.Context, r *repository.Reader, s *IDRange, f record.Filter) ([]record.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, repository.WorkTimeout)
	defer cancel()
	ids, reached, err := pickIDs(ctx, r, *s, f)
	if err != nil {
		return nil, err
	}
	rows, _ := r.Conn.Query(ctx, `
		SELECT m.id, m.trace_id, m.key, m.source_id, nullif(m.fields, '')::json, coalesce(m.hops, 0),
		       `+fragment.BodySQL+`, m.meta, m.ahead,
		       s.state, s.device, s.reason, s.history, s.body, coalesce(s.meta, ''), s.full_size, `+fragment.RestrictedSQL+`,
		       `+fragment.FinalRestrictedSQL+`
		FROM (SELECT * FROM sluice.queue WHERE id = $1 OFFSET 0) q, unnest($2::bigint[]) AS u (id),
		LATERAL (SELECT * FROM sluice.message WHERE queue_id = $1 AND id = u.id OFFSET 0) m, LATERAL `+fragment.ProgressRowSQL+` s`,
		int32(s.id), ids)
	s.After = reached
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (m record.Message, err error) {
		err = row.Scan(&m.ID, &m.TraceID, &m.Key, &m.SourceID, &m.Fields, &m.Hops, &m.Body, &m.Meta, &m.RunsPreQueue,
			&m.State, &m.Device, &m.Reason, &m.History, &m.FinalBody, &m.FinalMeta, &m.FullSize, &m.Restricted, &m.FinalRestricted)
		return m, err
	})
}

// pickIDs chooses the messages for one read, without reading their bodies. reached is the last id that it examined.
func pickIDs(ctx context.Context, r *repository.Reader, s IDRange, f record.Filter) (ids []int64, reached int64, err error) {
	query := idQuery{queue: s.id, above: s.After, below: s.Last + 1, limit: readMessages, times: f}
	messages, args := query.sql(`*`, fromTable(`sluice.message`))
	rows, _ := r.Conn.Query(ctx, `
		SELECT m.id, m.received_at, s.state, m.size::bigint + octet_length(m.meta) + octet_length(m.fields) + octet_length(s.history)
		       + coalesce(octet_length(s.body), 0) + coalesce(octet_length(s.meta), 0)
		FROM (`+messages+`) m, LATERAL `+fragment.ProgressRowSQL+` s`, args...)
	var id, size, total int64
	var received time.Time
	var state record.State
	reached = s.Last
	_, err = pgx.ForEachRow(rows, []any{&id, &received, &state, &size}, func() error {
		if total >= readBytes {
			return nil
		}
		reached = id
		inState := f.State == "" || state == f.State
		beforeEnd := f.Until.IsZero() || received.Before(f.Until)
		if inState && beforeEnd && !received.Before(f.Since) {
			ids = append(ids, id)
			total += size
		}
		return nil
	})
	return ids, reached, err
}
