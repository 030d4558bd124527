package pg

import (
	"encoding/binary"
	"time"
)

// Each function here appends a value in PostgreSQL's binary format, after its length. Arrays and COPY both use this form.

// AppendValue appends a text, a bytea or a uuid.
func AppendValue[T string | []byte](out []byte, value T) []byte {
	return append(binary.BigEndian.AppendUint32(out, uint32(len(value))), value...)
}

// AppendBytes appends a bytea, or null if value is nil.
func AppendBytes(out, value []byte) []byte {
	if value == nil {
		return AppendNull(out)
	}
	return AppendValue(out, value)
}

// AppendNull appends a null of any type.
func AppendNull(out []byte) []byte { return append(out, 0xff, 0xff, 0xff, 0xff) }

// AppendInt64 appends a bigint.
func AppendInt64(out []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(out, 0, 0, 0, 8), uint64(n))
}

// AppendInt32 appends an integer.
func AppendInt32(out []byte, n int32) []byte {
	return binary.BigEndian.AppendUint32(append(out, 0, 0, 0, 4), uint32(n))
}

// AppendInt32OrNull appends an integer, or null for 0.
func AppendInt32OrNull(out []byte, n int32) []byte {
	if n == 0 {
		return AppendNull(out)
	}
	return AppendInt32(out, n)
}

// AppendBool appends a boolean.
func AppendBool(out []byte, b bool) []byte {
	if b {
		return append(out, 0, 0, 0, 1, 1)
	}
	return append(out, 0, 0, 0, 1, 0)
}

// AppendTime appends a timestamptz, which counts microseconds from the year 2000.
func AppendTime(out []byte, t time.Time) []byte {
	const year2000 = 946_684_800_000_000
	return AppendInt64(out, t.UnixMicro()-year2000)
}
