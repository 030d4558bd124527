package repository

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// Statements take their rows as arrays. The driver would put each element in
// an interface and grow its buffer step by step, which costs more than the
// server spends on the row. So the common arrays are written here.

// useOwnArrays has a connection encode them that way.
func useOwnArrays(types *pgtype.Map) {
	own(types, pgtype.TextArrayOID, pgtype.TextOID, func(s string) int { return len(s) }, appendValue[string])
	own(types, pgtype.ByteaArrayOID, pgtype.ByteaOID, func(b []byte) int { return len(b) }, appendBytes)
	own(types, pgtype.UUIDArrayOID, pgtype.UUIDOID, nil, func(out []byte, id [16]byte) []byte { return appendValue(out, id[:]) })
	own(types, pgtype.Int8ArrayOID, pgtype.Int8OID, nil, appendInt64)
	own(types, pgtype.Int4ArrayOID, pgtype.Int4OID, nil, appendInt32)
	own(types, pgtype.BoolArrayOID, pgtype.BoolOID, nil, appendBool)
	own(types, pgtype.TimestamptzArrayOID, pgtype.TimestamptzOID, nil, appendTime)
}

// An arrayCodec encodes a []T itself, and leaves all else to the driver's codec.
type arrayCodec[T any] struct {
	pgtype.Codec
	element uint32
	// size is nil for elements of at most 16 bytes.
	size  func(T) int
	write func([]byte, T) []byte
}

func own[T any](types *pgtype.Map, array, element uint32, size func(T) int, write func([]byte, T) []byte) {
	usual, _ := types.TypeForOID(array) // the driver knows every built-in type
	types.RegisterType(&pgtype.Type{Name: usual.Name, OID: array, Codec: &arrayCodec[T]{usual.Codec, element, size, write}})
}

func (c *arrayCodec[T]) PlanEncode(types *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ours := value.([]T); ours && format == pgtype.BinaryFormatCode {
		return c
	}
	return c.Codec.PlanEncode(types, oid, format, value)
}

func (c *arrayCodec[T]) Encode(value any, out []byte) ([]byte, error) {
	elements := value.([]T)
	if elements == nil {
		return nil, nil
	}
	room := 20 * (len(elements) + 1)
	for i := 0; c.size != nil && i < len(elements); i++ {
		room += c.size(elements[i])
	}
	out = slices.Grow(out, room)
	// One dimension, which may hold nulls and counts from 1.
	for _, word := range [...]uint32{1, 1, c.element, uint32(len(elements)), 1} {
		out = binary.BigEndian.AppendUint32(out, word)
	}
	for _, element := range elements {
		out = c.write(out, element)
	}
	return out, nil
}

// Each of these adds a value in PostgreSQL's binary form, behind its length, as arrays and COPY both have it.

func appendValue[T string | []byte](out []byte, value T) []byte {
	return append(binary.BigEndian.AppendUint32(out, uint32(len(value))), value...)
}

func appendBytes(out, value []byte) []byte {
	if value == nil {
		return append(out, 0xff, 0xff, 0xff, 0xff)
	}
	return appendValue(out, value)
}

func appendInt64(out []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(out, 0, 0, 0, 8), uint64(n))
}

func appendInt32(out []byte, n int32) []byte {
	return binary.BigEndian.AppendUint32(append(out, 0, 0, 0, 4), uint32(n))
}

func appendBool(out []byte, b bool) []byte {
	if b {
		return append(out, 0, 0, 0, 1, 1)
	}
	return append(out, 0, 0, 0, 1, 0)
}

func appendTime(out []byte, t time.Time) []byte {
	const year2000 = 946_684_800_000_000
	return appendInt64(out, t.UnixMicro()-year2000)
}

// column picks one value from each row.
func column[R, V any](rows []R, pick func(R) V) []V {
	values := make([]V, len(rows))
	for i, row := range rows {
		values[i] = pick(row)
	}
	return values
}
