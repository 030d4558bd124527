package monitor

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/telemetry"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// eventsPerScan is the most events that one call of [Events] examines.
const eventsPerScan = 5000

// AddEvents stores those of the events that are not stored yet.
func AddEvents(ctx context.Context, db *repository.DB, events []telemetry.Event) error {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.event (at, id, level, node, kind, channel, device, text, attributes)
		SELECT * FROM unnest($1::timestamptz[], $2::bigint[], $3::integer[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[],
		       $9::text[]::jsonb[])
		ON CONFLICT DO NOTHING`,
		pg.Column(events, func(e telemetry.Event) time.Time { return e.At }),
		pg.Column(events, func(e telemetry.Event) int64 { return e.ID }),
		pg.Column(events, func(e telemetry.Event) int32 { return int32(e.Level) }),
		pg.Column(events, func(e telemetry.Event) string { return record.ValidText(e.Node) }),
		pg.Column(events, func(e telemetry.Event) string { return record.IndexText(e.Kind) }),
		pg.Column(events, func(e telemetry.Event) string { return record.IndexText(e.Channel) }),
		pg.Column(events, func(e telemetry.Event) string { return record.ValidText(e.Device) }),
		pg.Column(events, func(e telemetry.Event) string { return record.ValidText(e.Text) }),
		pg.Column(events, func(e telemetry.Event) string {
			valid := make(map[string]string, len(e.Attributes))
			for name, value := range e.Attributes {
				valid[record.ValidText(name)] = record.ValidText(value)
			}
			encoded, _ := json.Marshal(valid) // strings always encode
			return string(encoded)
		}))
	return db.Send(ctx, &batch)
}

// Events returns up to limit events from before a position, the newest first. next is the position from which to
// continue, or zero at the end.
func Events(
	ctx context.Context, db *repository.DB, f telemetry.EventFilter, before record.LogPosition, limit int,
) (events []telemetry.Event, next record.LogPosition, err error) {
	// The first column of each index is compared as a range and not with =. It then stays part of the sort order,
	// which only that index can give.
	indexed := "at >= $3 AND (at, id) < ($1, $2)"
	order := ""
	if f.Channel != "" || f.System {
		indexed = "channel >= $4 AND (channel, at, id) < ($4, $1, $2)"
		order = "channel DESC, "
	} else if f.Kind != "" {
		indexed = "kind >= $5 AND (kind, at, id) < ($5, $1, $2)"
		order = "kind DESC, "
	}
	// The last row examined is returned even if it does not fit, since it gives the next position.
	rows, _ := db.Console.Query(ctx, `
		SELECT at, id, level, node, kind, channel, device, text, attributes, fits, last FROM (
			SELECT *, row_number() OVER () = $11 AS last,
				at >= $3 AND (channel = $4 OR $4 = '' AND NOT $6) AND $5::text IN ('', kind) AND $7::text IN ('', node) AND level >= $8
				AND ($9 = '' OR (
					-- lower() is much quicker, but may know only ASCII.
					SELECT strpos(lower(line), lower($9)) > 0 OR
					       (octet_length($9) > length($9) OR line ~ '\s\s|[\t\n]') AND strpos(sluice.fold(line), sluice.fold($9)) > 0
					FROM concat_ws(' ', text, kind, device,
						CASE WHEN NOT $10 THEN (SELECT string_agg(value, ' ') FROM jsonb_each_text(attributes)) END) line)) AS fits
			FROM (
				SELECT at, id, level, node, kind, channel, device, text,
				       CASE WHEN $13 THEN attributes - `+fragment.RestrictedReasonSQL+` ELSE attributes END AS attributes
				FROM sluice.event WHERE `+indexed+` ORDER BY `+order+`at DESC, id DESC LIMIT $11) examined) judged
		WHERE fits OR last LIMIT $12`,
		before.At, before.ID, f.Since, record.ValidText(f.Channel), record.ValidText(f.Kind), f.System, record.ValidText(f.Node),
		int32(f.Level), record.ValidText(f.Text), f.SkipsAttributes, eventsPerScan, limit+1, f.SkipsRestricted)
	defer rows.Close()
	for rows.Next() {
		var e telemetry.Event
		var fits, last bool
		err := rows.Scan(&e.At, &e.ID, &e.Level, &e.Node, &e.Kind, &e.Channel, &e.Device, &e.Text, &e.Attributes, &fits, &last)
		if err != nil {
			return nil, record.LogPosition{}, err
		}
		if fits && len(events) == limit {
			return events, events[limit-1].LogPosition, nil
		}
		if fits {
			events = append(events, e)
		}
		if last && !e.At.Before(f.Since) {
			next = e.LogPosition
		}
	}
	return events, next, rows.Err()
}

// EventChoices returns the kinds and the channels that occur in the event log.
func EventChoices(ctx context.Context, db *repository.DB) (kinds, channels []string, err error) {
	kinds, err = db.DistinctValues(ctx, "sluice.event", "kind")
	if err == nil {
		channels, err = db.DistinctValues(ctx, "sluice.event", "channel")
	}
	return kinds, channels, err
}

// SweepEventsStep deletes some events from before the cutoff, and reports whether more may be left.
func SweepEventsStep(ctx context.Context, db *repository.DB, cutoff time.Time) (more bool, err error) {
	return db.SweepLog(ctx, "sluice.event", cutoff)
}
