package repository

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/cause"
)

// A Filter picks those of a queue's messages that meet all of its conditions.
// The zero Filter picks all.
type Filter struct {
	State State `json:"state,omitempty"`
	// A message was received at Since or later, and before Until.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Key, Device and each of Fields must match exactly.
	Key    string            `json:"key,omitempty"`
	Device string            `json:"device,omitempty"`
	Fields map[string]string `json:"fields,omitempty"`
	// Reason is a literal part of the reason, in either letter case.
	Reason string `json:"reason,omitempty"`
	// Cause is what [cause.Of] makes of the reason.
	Cause string `json:"cause,omitempty"`
	// Contains is a literal part of the body as received.
	Contains []byte `json:"contains,omitempty"`
	// SkipsRestricted keeps Contains from looking into restricted messages.
	SkipsRestricted bool `json:"skips_restricted,omitempty"`
}

// stored returns the filter with its values as the tables hold them, which JSON leaves unchanged.
func (f Filter) stored() Filter {
	labels := make(map[string]string, len(f.Fields))
	for name, value := range f.Fields {
		labels[text(name)] = Label(value)
	}
	f.Fields, f.Key, f.Device, f.Reason = labels, Label(f.Key), text(f.Device), text(f.Reason)
	f.Since, f.Until, f.Cause = f.Since.UTC(), f.Until.UTC(), text(f.Cause)
	return f
}

func (f Filter) same(other Filter) bool {
	a, errA := json.Marshal(f.stored())
	b, errB := json.Marshal(other.stored())
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// Narrows reports whether the filter has any condition besides its state.
func (f Filter) Narrows() bool { return !f.same(Filter{State: f.State}) }

// indexed reports whether one index holds just the messages that the filter picks.
func (f Filter) indexed() bool {
	return !f.Narrows() || len(f.Fields) == 1 && f.same(Filter{Fields: f.Fields})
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
	// Unsearched are the restricted messages that meet every condition but Contains, which skipped them.
	Unsearched []Summary
	// Cursor is where the next step starts, or 0 at the end.
	Cursor int64
	// Examined counts the messages that the step looked at, and Last is the id of the last of them.
	Examined int
	Last     int64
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
	s.Filter = s.stored()
	ids, more, err := candidates(ctx, q, queue, s)
	if err != nil || len(ids) == 0 {
		return f, err
	}
	names, limit := slices.Sorted(maps.Keys(s.Fields)), s.Limit
	if s.Cause != "" {
		limit = len(ids)
	}
	rows, _ := q.Query(ctx, `SELECT `+summaryColumns+byAddress+`
		WHERE $3 IN ('', s.state) AND ($4::bytea IS NULL OR $13 AND `+restrictedSQL+` OR position($4 IN `+bodySQL+`) > 0)
		  AND m.received_at >= coalesce($8::timestamptz, '-infinity') AND m.received_at < coalesce($9::timestamptz, 'infinity')
		  AND $10 IN ('', m.key) AND ($11 = '' OR coalesce(q.device_names -> s.device ? $11, s.device = $11)) AND ($12 = '' OR strpos(lower(`+reasonSQL+`), lower($12)) > 0)
		  AND NOT EXISTS (
			SELECT FROM unnest($5::text[], $6::text[]) AS want (name, value)
			WHERE nullif(m.fields, '')::json ->> want.name IS DISTINCT FROM want.value OFFSET 0)
		LIMIT $7`,
		slices.Repeat([]QueueID{queue}, len(ids)), ids, string(s.State), s.Contains,
		names, column(names, func(name string) string { return s.Fields[name] }), limit,
		nullTime(s.Since), nullTime(s.Until), s.Key, s.Device, s.Reason, s.SkipsRestricted)
	if f.Messages, err = collectSummaries(rows); err != nil {
		return f, err
	}
	if s.Cause != "" {
		f.Messages = slices.DeleteFunc(f.Messages, func(m Summary) bool { return cause.Of(m.Reason) != s.Cause })
		f.Messages = f.Messages[:min(len(f.Messages), s.Limit)]
	}
	f.Examined = len(ids)
	if len(f.Messages) == s.Limit {
		f.Examined = slices.Index(ids, f.Messages[s.Limit-1].ID) + 1
	}
	if f.Last = ids[f.Examined-1]; more || f.Examined < len(ids) {
		f.Cursor = f.Last
	}
	if s.SkipsRestricted {
		f.Unsearched = slices.DeleteFunc(slices.Clone(f.Messages), func(m Summary) bool { return !m.Restricted })
		f.Messages = slices.DeleteFunc(f.Messages, func(m Summary) bool { return m.Restricted })
	}
	return f, nil
}

// candidates returns the next ids from the index that fits the filter best.
func candidates(ctx context.Context, q querier, queue QueueID, s Scan) (ids []int64, more bool, err error) {
	limit := s.Limit
	if !s.indexed() {
		limit = max(limit, stepCount)
	}

	query := idQuery{queue: queue, newestFirst: !s.OldestFirst, limit: limit + 1, times: s.Filter}
	if s.OldestFirst {
		query.above = s.Cursor
	} else {
		query.below = s.Cursor
	}

	var from string
	var args []any
	switch {
	case len(s.Fields) > 0:
		name := slices.Min(slices.Collect(maps.Keys(s.Fields)))
		from = `(SELECT message_id AS id, queue_id FROM sluice.field WHERE name = $5 AND value = $6)`
		args = append(args, name, s.Fields[name])
	case s.Key != "" && s.State.Waits():
		from = `(SELECT id, queue_id FROM sluice.pending WHERE key = $5 AND key <> '')`
		args = append(args, s.Key)
	case s.State == "":
		from = `sluice.message`
	case s.State == Queued:
		from = `(SELECT id, queue_id FROM sluice.pending WHERE NOT delayed)`
	case s.State == Delayed:
		from = `(SELECT id, queue_id FROM sluice.pending WHERE delayed)`
	default:
		from = `(SELECT id, queue_id FROM sluice.outcome WHERE state = $5)`
		args = append(args, string(s.State))
	}
	size := `0`
	if len(s.Contains) > 0 {
		size = `(SELECT size FROM sluice.message WHERE queue_id = $1 AND id = c.id)`
	}
	sql, args := query.sql(`id, `+size, from, args...)
	rows, _ := q.Query(ctx, sql, args...)
	var id, weight, total int64
	_, err = pgx.ForEachRow(rows, []any{&id, &weight}, func() error {
		if more = len(ids) == limit || total >= stepBytes; !more {
			ids, total = append(ids, id), total+weight
		}
		return nil
	})
	return ids, more, err
}
