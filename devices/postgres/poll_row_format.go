package postgres

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/units"
)

// A rowFormat turns the rows of one result into items.
type rowFormat struct {
	fields []pgconn.FieldDescription
	// labels has the JSON that precedes each value.
	labels [][]byte
	// cursor is the index of that column, or -1.
	cursor  int
	key     []int
	maxBody devices.Size
	// charset is that of the values, if the server does not convert them.
	charset *charset.Charset
	buffer  bytes.Buffer
}

func (p *poller) newRowFormat(fields []pgconn.FieldDescription, isRaw bool) (*rowFormat, error) {
	if p.hidesLargeRows {
		fields = fields[:len(fields)-1]
	}
	indexOf := func(name string) int {
		return slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == name })
	}
	f := &rowFormat{fields: fields, cursor: indexOf(p.shape.cursor), maxBody: p.env.MaxBody}
	if isRaw {
		known, err := charset.Lookup(cmp.Or(p.env.Charset, "UTF-8"))
		if err != nil {
			return nil, err
		}
		f.charset = &known
	}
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
		text, err := f.decode(values[i])
		if err != nil {
			r.Fault = fmt.Sprintf("the column %s is not valid %s, and the database has no encoding: set charset on the source", field.Name, f.charset)
			return r
		}
		if err := writeColumn(&f.buffer, field.DataTypeOID, text); err != nil {
			r.Fault = fmt.Sprintf("the column %s cannot be written as JSON", field.Name)
			return r
		}
	}
	f.buffer.WriteByte('}')
	wasHidden := len(values) > len(f.fields) && string(values[len(f.fields)]) == "t"
	if wasHidden || devices.Size(f.buffer.Len()) > f.maxBody {
		r.Fault = fmt.Sprintf("the row is larger than %s, which is the server's --max-body", units.FormatSize(f.maxBody))
		return r
	}
	r.Body = bytes.Clone(f.buffer.Bytes())
	return r
}

func (f *rowFormat) decode(value []byte) ([]byte, error) {
	if f.charset == nil || len(value) == 0 {
		return value, nil
	}
	return f.charset.Decode(value)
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
