package search

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/cause"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A Scan asks for one bounded step of a search through a queue.
type Scan struct {
	record.Filter
	OldestFirst bool
	// Cursor is the last id that earlier steps covered, or 0 at the start.
	Cursor int64
	Limit  int
}

// ScanResult is what one [Scan] found.
type ScanResult struct {
	Messages []record.Summary
	// Unsearched are the restricted messages that meet every other condition, but whose bodies were not searched for
	// Contains.
	Unsearched []record.Summary
	// Cursor is where the next step starts, or 0 at the end.
	Cursor int64
	// Examined counts the messages that the step looked at, and Last is the id of the last of them.
	Examined int
	Last     int64
}

// The most that one step examines, if an index alone cannot decide what matches.
const (
	stepCount = 2000
	stepBytes = 64 << 20
)

// ScanQueue runs one step of a search on the console pool. It may find nothing and still not be at the end.
func ScanQueue(ctx context.Context, db *repository.DB, queue record.QueueID, s Scan) (ScanResult, error) {
	return ScanWith(ctx, db.Console, queue, s)
}

// ScanWith is [ScanQueue] on the given pool or connection.
func ScanWith(ctx context.Context, q pg.Querier, queue record.QueueID, s Scan) (f ScanResult, err error) {
	s.Filter = s.Normalized()
	ids, more, err := candidateIDs(ctx, q, queue, s)
	if err != nil || len(ids) == 0 {
		return f, err
	}
	f.Messages, err = matching(ctx, q, queue, ids, s)
	if err != nil {
		return f, err
	}
	f.Examined = len(ids)
	if len(f.Messages) == s.Limit {
		f.Examined = slices.Index(ids, f.Messages[s.Limit-1].ID) + 1
	}
	f.Last = ids[f.Examined-1]
	if more || f.Examined < len(ids) {
		f.Cursor = f.Last
	}
	if s.SkipsRestricted {
		f.Unsearched = slices.DeleteFunc(slices.Clone(f.Messages), func(m record.Summary) bool { return !m.Restricted })
		f.Messages = slices.DeleteFunc(f.Messages, func(m record.Summary) bool { return m.Restricted })
	}
	return f, nil
}

// Matching returns those of the messages that match a filter.
func Matching(ctx context.Context, q pg.Querier, queue record.QueueID, ids []int64, f record.Filter) ([]record.Summary, error) {
	found, err := matching(ctx, q, queue, ids, Scan{Filter: f.Normalized(), Limit: len(ids)})
	return slices.DeleteFunc(found, func(m record.Summary) bool { return f.SkipsRestricted && m.Restricted }), err
}

// matching returns the first of the messages that match the scan's filter, up to its limit.
func matching(ctx context.Context, q pg.Querier, queue record.QueueID, ids []int64, s Scan) ([]record.Summary, error) {
	names := slices.Sorted(maps.Keys(s.Fields))
	required := requiredBytes(s.Contains)
	charsets, spellings := charset.Spellings(required)
	// The statement decides all conditions but these.
	checksBodies := len(required) < len(s.Contains)
	limit := s.Limit
	if checksBodies || s.Reason != "" || s.Cause != "" {
		limit = len(ids)
	}
	rows, _ := q.Query(ctx, `SELECT `+summaryColumns+byAddress+`
		WHERE $3 IN ('', s.state) AND ($4::bytea IS NULL OR $13 AND `+fragment.RestrictedSQL+` OR `+bodyContainsSQL("$4", "$15", "$16")+`)
		  AND m.received_at >= coalesce($8::timestamptz, '-infinity') AND m.received_at < coalesce($9::timestamptz, 'infinity')
		  AND $10 IN ('', m.key) AND ($11 = '' OR `+atDeviceSQL("$11")+`)
		  AND ($12 = '' OR s.reason <> '')
		  AND ($14 = '' OR `+fragment.PartRangeSQL+` = nullif($14, '')::uuid)
		  AND NOT EXISTS (
			SELECT FROM unnest($5::text[], $6::text[]) AS want (name, value),
			LATERAL (SELECT nullif(m.fields, '')::json ->> want.name AS value OFFSET 0) have
			WHERE sluice.fold(have.value) IS DISTINCT FROM sluice.fold(want.value) OFFSET 0)
		LIMIT $7`,
		slices.Repeat([]record.QueueID{queue}, len(ids)), ids, string(s.State), required,
		names, pg.Column(names, func(name string) string { return s.Fields[name] }), limit,
		pg.NullTime(s.Since), pg.NullTime(s.Until), s.Key, s.Device, s.Reason, s.SkipsRestricted, s.Split, charsets, spellings)
	found, err := collectSummaries(rows)
	if err != nil {
		return nil, err
	}
	if s.Cause != "" {
		found = slices.DeleteFunc(found, func(m record.Summary) bool { return cause.Of(m.Reason) != s.Cause })
	}
	if s.Reason != "" {
		matches := reasonMatcher(s.Reason)
		found = slices.DeleteFunc(found, func(m record.Summary) bool { return !matches(m) })
	}
	if checksBodies && len(found) > 0 {
		found, err = keepBodyMatches(ctx, q, queue, s.Filter, found)
	}
	return found[:min(len(found), s.Limit)], err
}

// candidateIDs returns the next ids from the index that fits the filter best.
func candidateIDs(ctx context.Context, q pg.Querier, queue record.QueueID, s Scan) (ids []int64, more bool, err error) {
	limit := s.Limit
	if !s.IsIndexed() {
		limit = max(limit, stepCount)
	}

	query := idQuery{queue: queue, newestFirst: !s.OldestFirst, limit: limit + 1, times: s.Filter}
	if s.OldestFirst {
		query.above = s.Cursor
	} else {
		query.below = s.Cursor
	}
	if s.Split != "" {
		if err := query.narrowToSplit(ctx, q, s.Split); err != nil {
			return nil, false, err
		}
	}

	var from idSource
	var args []any
	switch {
	case len(s.Fields) > 0:
		name := slices.Min(slices.Collect(maps.Keys(s.Fields)))
		from = fromTable(`(SELECT message_id AS id, queue_id FROM sluice.field WHERE name = $5 AND sluice.fold(value) = sluice.fold($6))`)
		args = append(args, name, s.Fields[name])
	case s.Key != "" && s.State.Waits():
		from = fromWaiting(`$5`, "")
		args = append(args, s.Key)
	case s.State == "":
		from = fromTable(`sluice.message`)
	case s.State == record.Queued:
		from = fromWaiting("", `NOT delayed`)
	case s.State == record.Delayed:
		from = fromTable(`(SELECT id, queue_id FROM sluice.pending WHERE delayed)`)
	default:
		from = fromSettled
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
		more = len(ids) == limit || total >= stepBytes
		if !more {
			ids = append(ids, id)
			total += weight
		}
		return nil
	})
	return ids, more, err
}

// ScanOpen is [ScanWith] for a job that takes queued, delayed and errored messages together. It reads each state
// through its own index, and merges the results by id.
func ScanOpen(ctx context.Context, q pg.Querier, queue record.QueueID, s Scan) (all ScanResult, err error) {
	covered := int64(math.MaxInt64)
	for _, state := range []record.State{record.Errored, record.Queued, record.Delayed} {
		s.State = state
		f, err := ScanWith(ctx, q, queue, s)
		if err != nil {
			return ScanResult{}, err
		}
		all.Messages = append(all.Messages, f.Messages...)
		if f.Cursor != 0 {
			covered = min(covered, f.Cursor)
		}
	}
	slices.SortFunc(all.Messages, func(a, b record.Summary) int { return cmp.Compare(a.ID, b.ID) })
	// A message that changed its state between two of the reads appears twice.
	all.Messages = slices.CompactFunc(all.Messages, func(a, b record.Summary) bool { return a.ID == b.ID })
	if len(all.Messages) > s.Limit {
		covered = min(covered, all.Messages[s.Limit-1].ID)
	}
	if covered != math.MaxInt64 {
		all.Messages = slices.DeleteFunc(all.Messages, func(m record.Summary) bool { return m.ID > covered })
		all.Cursor = covered
	}
	return all, nil
}
