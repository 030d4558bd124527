package repository

import (
	"bytes"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

// BenchmarkArrays compares the driver's encoding of a commit's arrays with that of array.go.
func BenchmarkArrays(b *testing.B) {
	const rows = 500
	ids := make([]int64, rows)
	histories := make([]string, rows)
	bodies := make([][]byte, rows)
	for i := range rows {
		ids[i] = int64(1_000_000 + i)
		histories[i] = strings.Repeat("h", 100)
		bodies[i] = bytes.Repeat([]byte("b"), 1024)
	}
	arrays := map[uint32]any{pgtype.Int8ArrayOID: ids, pgtype.TextArrayOID: histories, pgtype.ByteaArrayOID: bodies}
	for _, encoder := range []string{"driver", "own"} {
		types := pgtype.NewMap()
		if encoder == "own" {
			useOwnArrays(types)
		}
		b.Run(encoder, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				for oid, array := range arrays {
					if _, err := types.Encode(oid, pgtype.BinaryFormatCode, array, nil); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
