package postgres

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

const cursorAdvice = "write a number, or a time such as 2026-01-31T08:00:00Z"

var cursorText = regexp.MustCompile(`^(-?\d+(\.\d+)?|\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d(:?\d\d)?)?)?)$`)

// isCursorText reports whether text can be a cursor. The server decides what it means.
func isCursorText(text string) bool { return cursorText.MatchString(text) }

// lowestValues has the types that a cursor's column may have, each with a value that is below all others.
var lowestValues = map[uint32]string{
	pgtype.Int2OID:        "-32768",
	pgtype.Int4OID:        "-2147483648",
	pgtype.Int8OID:        "-9223372036854775808",
	pgtype.NumericOID:     "-1e300",
	pgtype.Float8OID:      "-Infinity",
	pgtype.TimestamptzOID: "-infinity",
	pgtype.TimestampOID:   "-infinity",
}

// A position is a value of the cursor's column. The zero position is below all others.
type position struct {
	// text is what is stored, shown and sent to the server.
	text string
	// rank orders positions. For a time it counts microseconds.
	rank *big.Rat
}

// highestRank is that of infinity and NaN.
var highestRank, _ = new(big.Rat).SetString("1e400")

// parsePosition reads a value as the server writes it, or the text of a position.
func parsePosition(oid uint32, text string) (position, error) {
	switch strings.ToLower(text) {
	case "", "-infinity":
		return position{}, nil
	case "infinity", "nan":
		return position{text, highestRank}, nil
	}
	if oid != pgtype.TimestamptzOID && oid != pgtype.TimestampOID {
		rank, ok := new(big.Rat).SetString(text)
		if !ok {
			return position{}, fmt.Errorf("the cursor %.60q is not a number", text)
		}
		return position{text, rank}, nil
	}
	moment, err := parseTime(oid, text)
	if err != nil {
		return position{}, fmt.Errorf("the cursor %.60q is not a time in the ISO style", text)
	}
	if oid == pgtype.TimestamptzOID && moment.Year() > 0 && moment.Year() < 10000 {
		text = moment.UTC().Format(time.RFC3339Nano)
	}
	return position{text, new(big.Rat).SetInt64(moment.UnixMicro())}, nil
}

func parseTime(oid uint32, text string) (time.Time, error) {
	if strings.HasSuffix(text, "Z") {
		return time.Parse(time.RFC3339Nano, text)
	}
	if oid == pgtype.TimestampOID {
		var local pgtype.Timestamp
		err := local.Scan(text)
		return local.Time, err
	}
	var moment pgtype.Timestamptz
	err := moment.Scan(text)
	return moment.Time, err
}

func (p position) isAfter(other position) bool {
	return p.rank != nil && (other.rank == nil || p.rank.Cmp(other.rank) > 0)
}

func later(a, b position) position {
	if b.isAfter(a) {
		return b
	}
	return a
}

func earlier(a, b position) position {
	if a.isAfter(b) {
		return b
	}
	return a
}
