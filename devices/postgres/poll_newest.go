package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// newest returns the highest cursor value after a position, or the zero position. It leaves out values in the future,
// because the source would skip the rows that come before then. future is the highest of those, or "".
func (r *cursorRun) newest(ctx context.Context, conn *pgx.Conn, after position) (newest position, future string, err error) {
	reached, err := r.reachedCondition(conn)
	if err != nil {
		return position{}, "", err
	}
	highest := func(where string) string {
		return fmt.Sprintf("(SELECT %s FROM (%s) q %s ORDER BY 1 DESC LIMIT 1)", column(r.shape.cursor), r.query.unordered, where)
	}
	// A null comes first. The second subquery runs only if the first finds a value in the future.
	sql := fmt.Sprintf("SELECT v, CASE WHEN v %[1]s THEN v ELSE %[2]s END FROM %[3]s h (v)",
		reached, highest("WHERE "+column(r.shape.cursor)+" "+reached), highest(""))
	values, err := r.firstRow(ctx, conn, sql, r.parameter(after))
	switch {
	case err != nil || values == nil:
		return position{}, "", err
	case values[0] == nil:
		return position{}, "", r.nullCursorError()
	case !slices.Equal(values[0], values[1]):
		future = string(values[0])
	}
	newest, err = parsePosition(r.shape.cursorOID, string(values[1]))
	if err == nil && newest.text != "" && !newest.isAfter(after) {
		err = r.notAfterError(newest, after)
	}
	return newest, future, err
}

// reachedCondition returns the SQL that follows a value, and says that it is not in the future, infinite or NaN.
func (r *cursorRun) reachedCondition(conn *pgx.Conn) (string, error) {
	switch r.shape.cursorOID {
	case pgtype.TimestamptzOID:
		return "<= now()", nil
	case pgtype.NumericOID, pgtype.Float8OID:
		return "< 1e300", nil
	case pgtype.TimestampOID:
		serverZone := conn.PgConn().ParameterStatus("TimeZone")
		if r.CursorZone == "" && !slices.Contains([]string{"UTC", "Etc/UTC", "GMT", "Etc/GMT"}, serverZone) {
			return "", fmt.Errorf("the cursor %s has no time zone, and may be in UTC or in the database's zone %s: set cursor_zone", r.shape.cursor, serverZone)
		}
		return localCondition(time.Now().In(r.zone), r.zone.String()), nil
	}
	return "IS NOT NULL", nil
}

// localCondition is the condition for a timestamp in a zone, whose name has no quote.
// When clocks go back, the rows of the repeated hour wait until it comes for the second time.
func localCondition(now time.Time, zone string) string {
	limit := "'infinity'"
	if _, change := now.ZoneBounds(); !change.IsZero() {
		limit = "timestamp '" + change.Format("2006-01-02 15:04:05") + "' - interval '1 microsecond'"
	}
	return fmt.Sprintf("<= least(now() AT TIME ZONE '%s', %s)", zone, limit)
}
