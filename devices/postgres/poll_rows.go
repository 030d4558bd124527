package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices/internal/poll"
)

// errEnough ends a read early, without an error.
var errEnough = errors.New("no more rows are needed")

// A row is one row of the query. Its item has no source id yet.
type row struct {
	*poll.Item
	// cursor is nil if that column is null, and for an outbox.
	cursor *string
	// key has the values of the key's columns, with commas between them. It is empty if one is null, or the shape has no key.
	key string
}

// digest identifies the row's content.
func (r row) digest() string { return poll.Digest(r.Body) }

// readRows runs a query that has the shape's columns, and calls each for every row. The time that each takes does not
// count toward the time-out.
func (p *poller) readRows(ctx context.Context, conn *pgx.Conn, sql string, params []string, each func(row) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(p.Timeout, func() { cancel(context.DeadlineExceeded) })
	defer timeout.Stop()
	if p.hidesLargeRows {
		sql = p.withoutLargeValues(sql)
	}
	result := conn.PgConn().ExecParams(ctx, sql, textParams(params), nil, nil, nil)

	var format *rowFormat
	var err error
	for err == nil && result.NextRow() {
		timeout.Stop()
		if format == nil {
			format, err = p.newRowFormat(result.FieldDescriptions(), hasNoEncoding(conn))
		}
		if err == nil {
			err = each(format.row(result.Values()))
		}
		timeout.Reset(p.Timeout)
	}
	if err != nil && !errors.Is(err, errEnough) {
		cancel(err) // the rest may be long, so drop the connection
	}
	_, readErr := result.Close()
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return readErr
}

func textParams(params []string) [][]byte {
	values := make([][]byte, len(params))
	for i, text := range params {
		values[i] = []byte(text)
	}
	return values
}

// runStatement runs a statement with a small result. oids may give the types of its parameters.
func (p *poller) runStatement(ctx context.Context, conn *pgx.Conn, sql string, oids []uint32, params ...string) *pgconn.Result {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	return conn.PgConn().ExecParams(ctx, sql, textParams(params), oids, nil, nil).Read()
}

// firstRow returns the values of a query's first row as text, or nil if there is no row.
func (p *poller) firstRow(ctx context.Context, conn *pgx.Conn, sql string, params ...string) ([][]byte, error) {
	result := p.runStatement(ctx, conn, sql, nil, params...)
	if result.Err != nil || len(result.Rows) == 0 {
		return nil, result.Err
	}
	return result.Rows[0], nil
}

// exec runs statements that have no parameters and no result.
func (p *poller) exec(ctx context.Context, conn *pgx.Conn, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	return conn.PgConn().Exec(ctx, sql).Close()
}

// column returns the SQL for a column of the subquery q.
func column(name string) string { return pgx.Identifier{"q", name}.Sanitize() }

// withoutLargeValues wraps a query. A row that is too large keeps only its cursor and key, and a last column says so.
func (p *poller) withoutLargeValues(sql string) string {
	var values, sizes []string
	for _, name := range p.shape.columns {
		value := "CASE WHEN NOT s.large THEN " + column(name) + " END"
		if name == p.shape.cursor || slices.Contains(p.shape.key, name) {
			value = column(name)
		}
		values = append(values, value+" AS "+pgx.Identifier{name}.Sanitize())
		sizes = append(sizes, "coalesce(octet_length("+column(name)+"::text)::int8, 0)")
	}
	return fmt.Sprintf("SELECT %s, s.large FROM (%s) q, LATERAL (SELECT %s > %d AS large OFFSET 0) s",
		strings.Join(values, ", "), sql, strings.Join(sizes, " + "), p.env.MaxBody)
}
