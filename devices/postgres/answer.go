package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	noRow = "the statement found or changed no row"
	// resultCopies is how many copies of a result are in memory at once: while it
	// grows, in the message, and for the journal.
	resultCopies = 4
)

// An answer is the effect of a statement's result on its message.
type answer struct {
	filtered bool
	// readOnly is true if the transaction wrote nothing.
	readOnly bool
	exchange devices.Exchange
	// result is the rows as JSON, if they are wanted.
	result []byte
	// body is nil if the body does not change. metaName is empty if the metadata
	// does not change.
	body     []byte
	metaName string
	meta     devices.Value
}

// size is what the answer adds to the message's memory.
func (a answer) size() devices.Size { return devices.Size(len(a.body) + len(a.meta.Data)) }

func (a answer) apply(m *devices.Message) devices.Result {
	m.Record(a.exchange)
	switch {
	case a.filtered:
		return devices.Filter(noRow)
	case a.body != nil:
		formats.SetText(m, a.body)
	case a.metaName != "":
		m.SetMeta(a.metaName, a.meta)
	}
	return devices.Pass()
}

// readAnswer reads one statement's rows. It does not change m.
func (d *database) readAnswer(ctx context.Context, m *devices.Message, rows *pgconn.ResultReader) (answer, error) {
	var result []byte
	if d.Into != "" {
		var err error
		result, err = d.collect(ctx, rows)
		if err != nil {
			return answer{}, err
		}
	}
	tag, err := rows.Close()
	if err != nil {
		return answer{}, err
	}
	return d.answerOf(ctx, m, tag, result)
}

// answerOf returns the answer for a statement that ended with the tag.
// result is nil if no rows are wanted.
func (d *database) answerOf(ctx context.Context, m *devices.Message, tag pgconn.CommandTag, result []byte) (_ answer, err error) {
	rows := tag.RowsAffected()
	if tag.String() == "CALL" {
		rows = -1 // a procedure does not count its rows
	}
	exchange := devices.Exchange{Protocol: devices.SQL, Code: rows, Request: d.summary, Status: tag.String()}
	a := answer{exchange: exchange, result: result}
	if rows == 0 {
		switch d.NoRow {
		case "fail":
			return a, answerError{errors.New(noRow)}
		case "filter":
			a.filtered = true
			return a, nil
		}
	}
	metaName, isMeta := d.Into.Meta()
	_, isField := d.Into.Field()
	switch {
	case isMeta:
		a.metaName = metaName
		a.meta = devices.JSON(string(result))
	case !isField:
		a.body = result
	default:
		// The body is copied while it is read, and again into the result.
		if err := budget.Reserve(ctx, 3*devices.Size(len(m.Body()))); err != nil {
			return a, err
		}
		a.body, err = d.enrich(m, result)
		if err != nil {
			return a, answerError{devices.Permanent(err)}
		}
	}
	return a, nil
}

// collect returns the rows as JSON.
func (d *database) collect(ctx context.Context, rows *pgconn.ResultReader) ([]byte, error) {
	var out bytes.Buffer
	for rows.NextRow() {
		if out.Len() > 0 {
			if d.Rows == "one" {
				return nil, tooManyRows()
			}
			out.WriteByte(',')
		}
		if err := budget.Reserve(ctx, resultCopies*rowSize(rows)); err != nil {
			return nil, err
		}
		out.WriteByte('{')
		for i, field := range rows.FieldDescriptions() {
			if devices.Size(out.Len()+len(rows.Values()[i])) > d.MaxResult {
				return nil, d.tooLarge()
			}
			if i > 0 {
				out.WriteByte(',')
			}
			nameErr := writeJSON(&out, field.Name)
			out.WriteByte(':')
			valueErr := writeJSON(&out, columnValue(field.DataTypeOID, rows.Values()[i]))
			if err := errors.Join(nameErr, valueErr); err != nil {
				return nil, unreadError{devices.Permanent(err)}
			}
		}
		out.WriteByte('}')
	}
	return d.wrapRows(out.Bytes())
}

// rowSize estimates the size of the current row as JSON.
func rowSize(rows *pgconn.ResultReader) devices.Size {
	size := 0
	for i, field := range rows.FieldDescriptions() {
		size += len(field.Name) + len(rows.Values()[i]) + len(`"":"",`)
	}
	return devices.Size(size)
}

// wrapRows turns comma-separated rows into the result: an array, one row or
// null.
func (d *database) wrapRows(result []byte) ([]byte, error) {
	if d.Rows == "all" {
		result = fmt.Appendf(nil, "[%s]", result)
	} else if len(result) == 0 {
		result = []byte("null")
	}
	if devices.Size(len(result)) > d.MaxResult {
		return nil, d.tooLarge()
	}
	return result, nil
}

func tooManyRows() error {
	return unreadError{devices.Permanent(errors.New("the statement gave more than one row: add LIMIT 1, or set rows: all"))}
}

func (d *database) tooLarge() error {
	return unreadError{devices.Permanent(fmt.Errorf("the result is larger than max_result, which is %s", units.FormatSize(d.MaxResult)))}
}

// columnValue converts a value from the server's text format to a value for
// JSON.
func columnValue(oid uint32, text []byte) any {
	if text == nil {
		return nil
	}
	switch oid {
	case pgtype.BoolOID:
		return string(text) == "t"
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.JSONOID, pgtype.JSONBOID:
		if json.Valid(text) { // NaN and Infinity are not valid JSON
			return json.RawMessage(text)
		}
	case pgtype.TimestamptzOID:
		var moment pgtype.Timestamptz
		err := moment.Scan(string(text))
		if err == nil && moment.InfinityModifier == pgtype.Finite {
			return moment.Time.UTC().Format(time.RFC3339Nano)
		}
	}
	return string(text)
}

// enrich returns the message's body with the result in the field that into names.
func (d *database) enrich(m *devices.Message, result []byte) ([]byte, error) {
	if err := d.Into.Check(m); err != nil {
		return nil, err
	}
	body, err := d.Into.WithField(m, result)
	if devices.Size(len(body)) > d.maxBody {
		return nil, fmt.Errorf("with the result, the body is larger than the limit of %s", units.FormatSize(d.maxBody))
	}
	return body, err
}

func writeJSON(out *bytes.Buffer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out.Truncate(out.Len() - len("\n"))
	return nil
}
