package engine_test

import (
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// compare checks a queue's rows and counts against the model.
func (d *modelDriver) compare(q *modelQueue) (err error) {
	states, want := map[string]record.State{}, counts{}
	d.change(func() {
		for _, m := range q.messages {
			if err == nil && m.free() {
				err = fmt.Errorf("%v is free to run, and has not ended", m)
			}
			if m.state != modelRemoved {
				states[m.name] = m.state
			}
		}
		if q.mode == "synchronous" {
			want.Returned = d.x.returned
		}
	})
	if err != nil {
		return err
	}
	rows := d.rows(q)
	tally := map[record.State]*int64{
		record.Queued: &want.Queued, record.Delayed: &want.Delayed, record.Processed: &want.Processed,
		record.Filtered: &want.Filtered, record.Errored: &want.Errored, record.Shelved: &want.Shelved,
	}
	for name, state := range states {
		if rows[name].State != state {
			return fmt.Errorf("%s is %q, want %s", name, rows[name].State, state)
		}
		*tally[state]++
		if state.Waits() {
			want.Bytes += int64(len(name))
		}
	}
	if len(rows) != len(states) {
		return fmt.Errorf("%s has %v, want only %v", q.name, rows, states)
	}
	status, err := d.queue(q).Status(d.t.Context())
	if err == nil && status.Counts != want {
		return fmt.Errorf("the counts of %s are %+v, and its rows %+v", q.name, status.Counts, want)
	}
	return err
}

type modelRow struct {
	ID    int64
	Name  string
	State record.State
}

// rows returns a queue's messages by their bodies as received. Each must have exactly one state.
func (d *modelDriver) rows(q *modelQueue) map[string]modelRow {
	d.change(func() {})
	found, _ := d.conn.Query(d.t.Context(), `
		SELECT id, coalesce(convert_from(body, 'UTF8'), ''), coalesce(state, '')
		FROM sluice.message FULL JOIN `+pgtest.StatesSQL+` s USING (queue_id, id)
		WHERE queue_id = (SELECT id FROM sluice.queue WHERE name = $1)`, q.name)
	all, err := pgx.CollectRows(found, pgx.RowToStructByPos[modelRow])
	d.must(err)
	rows := map[string]modelRow{}
	for _, row := range all {
		if _, twice := rows[row.Name]; twice || row.Name == "" || row.State == "" {
			d.t.Fatalf("%s has the row %+v twice, or only in part", q.name, row)
		}
		rows[row.Name] = row
	}
	return rows
}
