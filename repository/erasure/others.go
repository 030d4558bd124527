package erasure

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// A value can be a part of someone else's, as "Ann Lee" is of "Mary Ann Lee", or of a name in Sluice.
// An erasure collects those first, and never takes the value where it occurs inside one.

// maxOthers limits how many of them an erasure collects.
const maxOthers = 200

// namesWith returns the folded names of channels, queues, devices, fields, alerts, nodes, users and tokens that contain a value.
func namesWith(ctx context.Context, from pg.Querier, folded string) ([]string, error) {
	rows, _ := from.Query(ctx, `
		SELECT DISTINCT sluice.fold(name) FROM (
			SELECT unnest(ARRAY[channel, name, channel || '/' || name, channel_id, device_id] || fields) FROM sluice.queue
			UNION ALL SELECT jsonb_path_query(layout, 'strict $.** ? (@.type() == "string")') #>> '{}' FROM sluice.channel
			UNION ALL SELECT device FROM sluice.device_count
			UNION ALL SELECT name FROM sluice.alert
			UNION ALL SELECT name FROM sluice.node
			UNION ALL SELECT name FROM sluice.account
			UNION ALL SELECT name FROM sluice.token) AS own (name)
		WHERE strpos(sluice.fold(name), $1) > 0 LIMIT $2`, folded, maxOthers)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// addLongerValues collects the other values of the field that contain the value, from the next blocks of the table field.
func (r *run) addLongerValues(ctx context.Context) error {
	if r.at.Round > 0 || r.matcher.IsShort() {
		r.begin(findingRelatives)
		return nil
	}
	from, to := r.nextBlocks()
	rows, _ := r.tx.Query(ctx, `
		SELECT DISTINCT ON (sluice.fold(value)) btrim(value) FROM sluice.field
		WHERE ctid >= $1 AND ctid < $2 AND name || '' = $3 AND strpos(sluice.fold(value), $4) > 0 AND sluice.fold(value) <> $4`,
		from, to, r.Field, r.folded)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, value := range values {
		// The matcher leaves out those that merely have the value inside a word.
		if len(r.others) < maxOthers && !slices.Contains(r.others, value) && r.matcher.Anywhere().In(value) {
			r.others = append(r.others, value)
			r.result.Longer++
		}
	}
	more, err := r.passBlocks(ctx, "field")
	if !more {
		r.begin(findingRelatives)
	}
	return err
}
