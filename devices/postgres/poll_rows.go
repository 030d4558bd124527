package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/devices"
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
			format, err = p.newRowFormat(result.FieldDescriptions())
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

// firstValue runs a statement, and returns the first column of its first row as text. oids may give the parameters' types.
func (p *poller) firstValue(ctx context.Context, conn *pgx.Conn, sql string, oids []uint32, params ...string) (value []byte, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	result := conn.PgConn().ExecParams(ctx, sql, textParams(params), oids, nil, nil).Read()
	if result.Err != nil || len(result.Rows) == 0 || len(result.Rows[0]) == 0 {
		return nil, false, result.Err
	}
	return result.Rows[0][0], true, nil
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

// A rowFormat turns the rows of one result into items.
type rowFormat struct {
	fields []pgconn.FieldDescription
	// labels has the JSON that precedes each value.
	labels [][]byte
	// cursor is the index of that column, or -1.
	cursor  int
	key     []int
	maxBody devices.Size
	buffer  bytes.Buffer
}

func (p *poller) newRowFormat(fields []pgconn.FieldDescription) (*rowFormat, error) {
	if p.hidesLargeRows {
		fields = fields[:len(fields)-1]
	}
	indexOf := func(name string) int {
		return slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == name })
	}
	f := &rowFormat{fields: fields, cursor: indexOf(p.shape.cursor), maxBody: p.env.MaxBody}
	for _, name := range p.shape.key {
		f.key = append(f.key, indexOf(name))
	}
	if slices.Contains(f.key, -1) || (f.cursor < 0 && p.shape.cursor != "") {
		return nil, errors.New("the query's columns have changed")
	}
	separator := "{"
	for _, field := range fields {
		label := bytes.NewBufferString(separator)
		if err := writeJSON(label, field.Name); err != nil {
			return nil, err
		}
		f.labels = append(f.labels, append(label.Bytes(), ':'))
		separator = ","
	}
	return f, nil
}

func (f *rowFormat) row(values [][]byte) row {
	r := row{Item: new(poll.Item), key: f.keyOf(values)}
	if f.cursor >= 0 && values[f.cursor] != nil {
		r.cursor = new(string(values[f.cursor]))
	}
	f.buffer.Reset()
	for i, field := range f.fields {
		f.buffer.Write(f.labels[i])
		if err := writeColumn(&f.buffer, field.DataTypeOID, values[i]); err != nil {
			r.Fault = fmt.Sprintf("the column %s cannot be written as JSON", field.Name)
			return r
		}
	}
	f.buffer.WriteByte('}')
	wasHidden := len(values) > len(f.fields) && string(values[len(f.fields)]) == "t"
	if wasHidden || devices.Size(f.buffer.Len()) > f.maxBody {
		r.RefuseAsTooLarge("row", f.maxBody)
		return r
	}
	r.Body = bytes.Clone(f.buffer.Bytes())
	return r
}

// writeColumn writes a value as JSON on one line. The server has checked a JSON value,
// so that is copied: to parse it again would take longer than to store it.
func writeColumn(out *bytes.Buffer, oid uint32, text []byte) error {
	isJSON := oid == pgtype.JSONOID || oid == pgtype.JSONBOID
	if !isJSON || text == nil || bytes.IndexByte(text, '\n') >= 0 {
		return writeJSON(out, columnValue(oid, text))
	}
	out.Write(text)
	return nil
}

// keyEscaper keeps the keys of different rows apart, if a key has several columns.
var keyEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

func (f *rowFormat) keyOf(values [][]byte) string {
	if len(f.key) == 1 {
		return string(values[f.key[0]])
	}
	parts := make([]string, len(f.key))
	for i, index := range f.key {
		if values[index] == nil {
			return ""
		}
		parts[i] = keyEscaper.Replace(string(values[index]))
	}
	return strings.Join(parts, ",")
}
