package postgres

import (
	"errors"
	"regexp"

	"github.com/sluice-engine/sluice/devices"
)

// A synchronous queue stores no message that fails, and its source may never
// send it again. Rows that a statement has taken out of a table would be lost with it.

const takesRowsText = "the statement takes rows out of a table, and a synchronous queue would lose them if a later device failed or the node stopped; put the device after a queue in another mode"

// changedRowsSQL counts the rows that the session has updated or deleted since it last reported its statistics.
const changedRowsSQL = `
	SELECT sum(pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)) FROM pg_catalog.pg_class WHERE relkind = 'r'`

var (
	deletes = regexp.MustCompile(`(?i)\b(delete\s+from|then\s+delete)\b`)
	updates = regexp.MustCompile(`(?i)(^|[()])\s*update\s|\bthen\s+update\b`)
	inserts = regexp.MustCompile(`(?i)\b(insert\s+into|then\s+insert)\b`)
	skips   = regexp.MustCompile(`(?i)\bskip\s+locked\b`)
)

// ValidatePlace implements [devices.PlaceValidator]. A statement that inserts may move rows, which loses none.
func (c Config) ValidatePlace(place devices.Place) []devices.Problem {
	code := c.code()
	if !place.Synchronous || c.Into == "" || inserts.MatchString(code) {
		return nil
	}
	if deletes.MatchString(code) || updates.MatchString(code) && c.polls() {
		return []devices.Problem{{Key: []string{"into"}, Text: takesRowsText}}
	}
	return nil
}

// polls reports whether the statement fetches whatever rows there are, and not one that the message names.
func (c Config) polls() bool {
	return len(c.Params) == 0 || c.Rows == "all" || skips.MatchString(c.code())
}

// mayHideTaking reports whether only the server can tell if the statement takes rows, as with a function.
func (c Config) mayHideTaking() bool {
	return c.Into != "" && c.polls() && !inserts.MatchString(c.code())
}

func tookRows() error { return answerError{devices.Permanent(errors.New(takesRowsText))} }
