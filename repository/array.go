package repository

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// Statements take their rows as arrays. The driver would put each element in an interface and grow its buffer step by
// step. So this file encodes the common array types. BenchmarkArrays measures the gain.

// useOwnArrays makes a connection encode arrays with this file's codecs.
func useOwnArrays(types *pgtype.Map) {
	registerArrayCodec(types, pgtype.TextArrayOID, pgtype.TextOID, func(s string) int { return len(s) }, pg.AppendValue[string])
	registerArrayCodec(types, pgtype.ByteaArrayOID, pgtype.ByteaOID, func(b []byte) int { return len(b) }, pg.AppendBytes)
	appendUUID := func(out []byte, id [16]byte) []byte { return pg.AppendValue(out, id[:]) }
	registerArrayCodec(types, pgtype.UUIDArrayOID, pgtype.UUIDOID, nil, appendUUID)
	registerArrayCodec(types, pgtype.Int8ArrayOID, pgtype.Int8OID, nil, pg.AppendInt64)
	registerArrayCodec(types, pgtype.Int4ArrayOID, pgtype.Int4OID, nil, pg.AppendInt32)
	registerArrayCodec(types, pgtype.BoolArrayOID, pgtype.BoolOID, nil, pg.AppendBool)
	registerArrayCodec(types, pgtype.TimestamptzArrayOID, pgtype.TimestamptzOID, nil, pg.AppendTime)
}

// An arrayCodec encodes a []T itself, and leaves everything else to the driver's codec.
type arrayCodec[T any] struct {
	pgtype.Codec
	element uint32
	// size is nil for elements of at most 16 bytes.
	size  func(T) int
	write func([]byte, T) []byte
}

func registerArrayCodec[T any](types *pgtype.Map, array, element uint32, size func(T) int, write func([]byte, T) []byte) {
	usual, _ := types.TypeForOID(array) // the driver knows every built-in type
	codec := &arrayCodec[T]{Codec: usual.Codec, element: element, size: size, write: write}
	types.RegisterType(&pgtype.Type{Name: usual.Name, OID: array, Codec: codec})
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
	// The header: one dimension, nulls allowed, the element type, the length, and 1 as the first index.
	for _, word := range [...]uint32{1, 1, c.element, uint32(len(elements)), 1} {
		out = binary.BigEndian.AppendUint32(out, word)
	}
	for _, element := range elements {
		out = c.write(out, element)
	}
	return out, nil
}
