package repository

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
)

// eventStep is the most events that one page examines.
const eventStep = 5000

// An Event is a line of a node's log that is kept.
type Event struct {
	Place
	Level slog.Level
	// Channel is empty for an event of the system.
	Node, Kind, Channel, Device, Text string
	Attributes                        map[string]string
}

// AddEvents stores those of the events that are not stored yet.
func (db *DB) AddEvents(ctx context.Context, events []Event) error {
	var batch pgx.Batch
	batch.Queue(`
		INSERT INTO sluice.event (at, id, level, node, kind, channel, device, text, attributes)
		SELECT * FROM unnest($1::timestamptz[], $2::bigint[], $3::integer[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[]::jsonb[])
		ON CONFLICT DO NOTHING`,
		column(events, func(e Event) time.Time { return e.At }),
		column(events, func(e Event) int64 { return e.ID }),
		column(events, func(e Event) int32 { return int32(e.Level) }),
		column(events, func(e Event) string { return text(e.Node) }),
		column(events, func(e Event) string { return Label(e.Kind) }),
		column(events, func(e Event) string { return Label(e.Channel) }),
		column(events, func(e Event) string { return text(e.Device) }),
		column(events, func(e Event) string { return text(e.Text) }),
		column(events, func(e Event) string {
			valid := make(map[string]string, len(e.Attributes))
			for name, value := range e.Attributes {
				valid[text(name)] = text(value)
			}
			encoded, _ := json.Marshal(valid) // strings always encode
			return string(encoded)
		}))
	return db.send(ctx, &batch)
}

// An EventFilter picks events. An empty field picks all.
type EventFilter struct {
	Channel, Kind, Node string
	// System picks those of no channel.
	System bool
	// Level is the lowest that is picked.
	Level slog.Level
	// Text is a part of the text, kind, device or an attribute's value, in any letter case.
	Text string
	// SkipsAttributes keeps Text from matching attributes.
	SkipsAttributes bool
	// SkipsRestricted leaves out the attribute that only administrators may read.
	SkipsRestricted bool
	Since           time.Time
}

// Events returns up to limit events from before a place, the newest first.
// next is the oldest place that the answer covers, and zero if it covers all.
func (db *DB) Events(ctx context.Context, f EventFilter, before Place, limit int) (events []Event, next Place, err error) {
	// The ranges keep each index's first column in the order, as in [DB.Audit].
	indexed, order := "at >= $3 AND (at, id) < ($1, $2)", ""
	if f.Channel != "" || f.System {
		indexed, order = "channel >= $4 AND (channel, at, id) < ($4, $1, $2)", "channel DESC, "
	} else if f.Kind != "" {
		indexed, order = "kind >= $5 AND (kind, at, id) < ($5, $1, $2)", "kind DESC, "
	}
	rows, _ := db.desk.Query(ctx, `
		SELECT at, id, level, node, kind, channel, device, text, attributes, fits, last FROM (
			SELECT *, row_number() OVER () = $11 AS last,
				at >= $3 AND (channel = $4 OR $4 = '' AND NOT $6) AND $5::text IN ('', kind) AND $7::text IN ('', node) AND level >= $8
				AND ($9 = '' OR strpos(lower(concat_ws(' ', text, kind, device,
					CASE WHEN NOT $10 THEN (SELECT string_agg(value, ' ') FROM jsonb_each_text(attributes)) END)), lower($9)) > 0) AS fits
			FROM (
				SELECT at, id, level, node, kind, channel, device, text,
				       CASE WHEN $13 THEN attributes - `+restrictedReasonSQL+` ELSE attributes END AS attributes
				FROM sluice.event WHERE `+indexed+` ORDER BY `+order+`at DESC, id DESC LIMIT $11) examined) judged
		WHERE fits OR last LIMIT $12`,
		before.At, before.ID, f.Since, text(f.Channel), text(f.Kind), f.System, text(f.Node), int32(f.Level), text(f.Text), f.SkipsAttributes, eventStep, limit+1, f.SkipsRestricted)
	defer rows.Close()
	for rows.Next() {
		var e Event
		var fits, last bool
		if err := rows.Scan(&e.At, &e.ID, &e.Level, &e.Node, &e.Kind, &e.Channel, &e.Device, &e.Text, &e.Attributes, &fits, &last); err != nil {
			return nil, Place{}, err
		}
		if fits && len(events) == limit {
			return events, events[limit-1].Place, nil
		}
		if fits {
			events = append(events, e)
		}
		if last && !e.At.Before(f.Since) {
			next = e.Place
		}
	}
	return events, next, rows.Err()
}

// EventChoices returns the kinds and the channels that the event log holds.
func (db *DB) EventChoices(ctx context.Context) (kinds, channels []string, err error) {
	if kinds, err = db.distinct(ctx, "sluice.event", "kind"); err == nil {
		channels, err = db.distinct(ctx, "sluice.event", "channel")
	}
	return kinds, channels, err
}

// SweepEventsStep deletes some events from before the cutoff, and reports whether more may be left.
func (db *DB) SweepEventsStep(ctx context.Context, cutoff time.Time) (more bool, err error) {
	return db.sweepLog(ctx, "sluice.event", cutoff)
}
