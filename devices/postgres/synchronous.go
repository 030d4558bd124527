package postgres

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
)

// A synchronous queue stores no message that fails, and its source may never
// send it again. Rows that a statement has deleted or claimed would be lost with it.
// So a statement whose result is wanted may not delete or update there, except
// that an insert may update. Its text is checked at load, and the server's
// counts before each commit, since they include what functions and triggers do.

const takesRowsText = "the statement deletes or updates rows, and a synchronous queue would lose its result if a later device failed or the node stopped; put the device after a queue in another mode, or leave out into"

// changedRowsSQL counts the rows that the session has deleted, and updated if $1 is true, since it last reported
// its statistics. TRUNCATE updates a row of the catalog. It gives null if the server has not counted a write.
const changedRowsSQL = `
	SELECT CASE WHEN current_setting('track_counts')::bool OR txid_current_if_assigned() IS NULL THEN
		sum(pg_stat_get_xact_tuples_deleted(oid) + CASE WHEN $1 THEN pg_stat_get_xact_tuples_updated(oid) ELSE 0 END)
	END FROM pg_catalog.pg_class WHERE relkind = 'r'`

var (
	deletes = regexp.MustCompile(`(?i)\b(delete\s+from|then\s+delete)\b`)
	updates = regexp.MustCompile(`(?i)(^|[()])\s*update\s|\bthen\s+update\b`)
	inserts = regexp.MustCompile(`(?i)\b(insert\s+into|then\s+insert)\b`)
	// mayUpdate matches an upsert, and a plain INSERT, whose triggers may update.
	mayUpdate = regexp.MustCompile(`(?i)^\s*insert\b|\bdo\s+update\s+set\b`)
)

// ValidatePlace implements [devices.PlaceValidator].
func (c Config) ValidatePlace(place devices.Place) []devices.Problem {
	code := c.code()
	if place.Synchronous && c.Into != "" && (deletes.MatchString(code) || updates.MatchString(code)) {
		return []devices.Problem{{Key: []string{"into"}, Text: takesRowsText}}
	}
	return nil
}

// askChangedRows sends [changedRowsSQL].
func (d *database) askChangedRows(pipeline *pgconn.Pipeline) {
	withUpdates := strconv.AppendBool(nil, !d.mayUpdate)
	pipeline.SendQueryParams(changedRowsSQL, [][]byte{withUpdates}, nil, nil, nil)
}

// checkChangedRows compares the replies to [changedRowsSQL] from before and after the statements.
func checkChangedRows(before, after string) error {
	switch after {
	case "":
		return setupError{errors.New("the server has track_counts off, so it cannot tell whether the statement deletes or updates rows; turn it on, or put the device after a queue that is not synchronous")}
	case before:
		return nil
	}
	return answerError{devices.Permanent(errors.New(takesRowsText))}
}
