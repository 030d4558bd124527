package repository

import (
	"context"
	"encoding/hex"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A Filter picks some of a queue's messages. The zero Filter picks all.
type Filter struct {
	State State `json:"state,omitempty"`
	// Fields must each match exactly.
	Fields map[string]string `json:"fields,omitempty"`
	// Contains is a literal part of the body as received.
	Contains []byte `json:"contains,omitempty"`
}

// A Scan is one bounded step through a queue.
type Scan struct {
	Filter
	OldestFirst bool
	// Cursor is the last id that earlier steps covered, or 0 at the start.
	Cursor int64
	Limit  int
}

// Found is what one [Scan] found.
type Found struct {
	Messages []Summary
	// Cursor is where the next step starts, or 0 at the end.
	Cursor int64
	// Examined counts the messages that the step looked at.
	Examined int
}

// One step looks at no more than this, when an index alone cannot tell what matches.
const (
	stepCount = 2000
	stepBytes = 64 << 20
)

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Scan takes one step. It may find nothing and still not be at the end.
func (db *DB) Scan(ctx context.Context, queue QueueID, s Scan) (Found, error) {
	return scan(ctx, db.desk, queue, s)
}

func scan(ctx context.Context, q querier, queue QueueID, s Scan) (f Found, err error) {
	ids, more, err := candidates(ctx, q, queue, s)
	if err != nil || len(ids) == 0 {
		return f, err
	}
	names := slices.Sorted(maps.Keys(s.Fields))
	rows, _ := q.Query(ctx, `SELECT `+summaryColumns+byAddress+`
		WHERE $3 IN ('', s.state) AND ($4::bytea IS NULL OR position($4 IN m.body) > 0) AND NOT EXISTS (
			SELECT FROM unnest($5::text[], $6::text[]) AS want (name, value)
			WHERE nullif(m.fields, '')::json ->> want.name IS DISTINCT FROM want.value OFFSET 0)
		LIMIT $7`,
		slices.Repeat([]QueueID{queue}, len(ids)), ids, string(s.State), s.Contains,
		column(names, text), column(names, func(name string) string { return Label(s.Fields[name]) }), s.Limit)
	if f.Messages, err = collectSummaries(rows); err != nil {
		return f, err
	}
	f.Examined = len(ids)
	if len(f.Messages) == s.Limit {
		f.Examined = slices.Index(ids, f.Messages[s.Limit-1].ID) + 1
	}
	if more || f.Examined < len(ids) {
		f.Cursor = ids[f.Examined-1]
	}
	return f, nil
}

// candidates returns the next ids from the index that fits the filter best.
func candidates(ctx context.Context, q querier, queue QueueID, s Scan) (ids []int64, more bool, err error) {
	beyond, order, cursor := "<", "DESC", s.Cursor
	if s.OldestFirst {
		beyond, order = ">", "ASC"
	} else if cursor == 0 {
		cursor = math.MaxInt64
	}
	limit := s.Limit
	if len(s.Contains) > 0 || len(s.Fields) > 1 || len(s.Fields) == 1 && s.State != "" {
		limit = max(limit, stepCount)
	}

	args := []any{int32(queue), cursor, limit + 1}
	var from string
	switch {
	case len(s.Fields) > 0:
		name := slices.Min(slices.Collect(maps.Keys(s.Fields)))
		from = `(SELECT message_id AS id, queue_id FROM sluice.field WHERE name = $4 AND value = $5)`
		args = append(args, text(name), Label(s.Fields[name]))
	case s.State == "":
		from = `sluice.message`
	case s.State == Queued:
		from = `(SELECT id, queue_id FROM sluice.pending WHERE NOT delayed)`
	case s.State == Delayed:
		from = `(SELECT id, queue_id FROM sluice.pending WHERE delayed)`
	default:
		from = `(SELECT id, queue_id FROM sluice.outcome WHERE state = $4)`
		args = append(args, string(s.State))
	}
	size := `0`
	if len(s.Contains) > 0 {
		size = `(SELECT size FROM sluice.message WHERE queue_id = $1 AND id = c.id)`
	}
	rows, _ := q.Query(ctx, `SELECT id, `+size+` FROM `+from+` c WHERE queue_id = $1 AND id `+beyond+` $2 ORDER BY id `+order+` LIMIT $3`, args...)
	var id, bytes, total int64
	_, err = pgx.ForEachRow(rows, []any{&id, &bytes}, func() error {
		if more = len(ids) == limit || total >= stepBytes; !more {
			ids, total = append(ids, id), total+bytes
		}
		return nil
	})
	return ids, more, err
}

// Search returns the newest messages, in any queue, whose id, trace id,
// source id or any declared field is exactly term. The source id of a message
// that was split on arrival finds its first part.
func (db *DB) Search(ctx context.Context, term string, limit int) ([]Summary, error) {
	id, _ := strconv.ParseInt(term, 10, 64) // no message has the id that a failure gives
	var trace *[16]byte
	if raw, err := hex.DecodeString(strings.ReplaceAll(term, "-", "")); err == nil && len(raw) == 16 {
		trace = (*[16]byte)(raw)
	}
	// The recursion skips from one queue and field name to the next, so a common value costs no more than a rare one.
	rows, _ := db.desk.Query(ctx, `
		WITH RECURSIVE place AS (
			(SELECT queue_id, name FROM sluice.field WHERE value = $1 ORDER BY queue_id, name LIMIT 1)
			UNION ALL
			SELECT f.* FROM place p, LATERAL (
				SELECT * FROM (
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name > p.name ORDER BY name LIMIT 1)
					UNION ALL
					(SELECT queue_id, name FROM sluice.field WHERE value = $1 AND queue_id > p.queue_id ORDER BY queue_id, name LIMIT 1)) n
				LIMIT 1) f)
		SELECT p.queue_id, f.message_id FROM place p, LATERAL (
			SELECT message_id FROM sluice.field WHERE value = $1 AND queue_id = p.queue_id AND name = p.name
			ORDER BY message_id DESC LIMIT $4) f
		UNION SELECT q.id, $2 FROM sluice.queue q WHERE (SELECT true FROM sluice.message WHERE queue_id = q.id AND id = $2)
		UNION SELECT queue_id, id FROM sluice.message WHERE trace_id = $3
		UNION SELECT a.* FROM unnest(ARRAY[$1, $5]) AS u (id), LATERAL (
			SELECT queue_id, message_id FROM sluice.arrival
			WHERE hashtextextended(source_id, 0) = hashtextextended(u.id, 0) AND source_id = u.id AND NOT orphan OFFSET 0) a
		ORDER BY 2 DESC LIMIT $4`, Label(term), id, trace, limit, PartID(Label(term), 0))
	var queues []QueueID
	var ids []int64
	var queue QueueID
	if _, err := pgx.ForEachRow(rows, []any{&queue, &id}, func() error {
		queues, ids = append(queues, queue), append(ids, id)
		return nil
	}); err != nil {
		return nil, err
	}
	return db.Summaries(ctx, queues, ids)
}
