package postgres

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
)

// A synchronous queue does not store a message that fails, and its source may
// never send that message again. Rows that the statement deleted or claimed
// would be lost with it. So in such a queue, a statement whose result is used
// must not delete or update. The exception is that an insert may update. The
// statement's text is checked at load. The server's row counts are checked
// before each commit, because they include what functions and triggers do.

const changesRowsText = "the statement deletes or updates rows, and a synchronous queue would lose its result if a later device failed or the node stopped; put the device after a queue in another mode, or leave out into"

// changedRowsSQL counts the rows that the session has deleted since it last
// reported its statistics. If $1 is true, it adds the updated rows. TRUNCATE is
// counted as an update of a catalog row. The result is null if the transaction
// has written but the server does not keep counts.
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
		return []devices.Problem{{Key: []string{"into"}, Text: changesRowsText}}
	}
	return nil
}

// sendChangedRowsQuery sends [changedRowsSQL].
func (d *database) sendChangedRowsQuery(pipeline *pgconn.Pipeline) {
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
	return answerError{devices.Permanent(errors.New(changesRowsText))}
}
