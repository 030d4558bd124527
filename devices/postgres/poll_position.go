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

// A cursorType is a type that a cursor's column may have.
type cursorType struct {
	// lowest is below every value.
	lowest string
	// plausible is a condition that follows a value. The source does not move to
	// other values, so that one row with a wrong date cannot make it skip the rest.
	plausible string
}

var cursorTypes = map[uint32]cursorType{
	pgtype.Int2OID:        {lowest: "-32768", plausible: "IS NOT NULL"},
	pgtype.Int4OID:        {lowest: "-2147483648", plausible: "IS NOT NULL"},
	pgtype.Int8OID:        {lowest: "-9223372036854775808", plausible: "IS NOT NULL"},
	pgtype.NumericOID:     {lowest: "-1e300", plausible: "< 1e300"},
	pgtype.Float8OID:      {lowest: "-Infinity", plausible: "< 1e300"},
	pgtype.TimestamptzOID: {lowest: "-infinity", plausible: "<= now()"},
	// The column may be in any zone, and the earliest zone is 14 hours ahead of UTC.
	pgtype.TimestampOID: {lowest: "-infinity", plausible: "<= now() AT TIME ZONE 'UTC' + interval '14 hours'"},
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
