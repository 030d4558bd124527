package messages

import (
	"encoding/binary"

	"github.com/sluice-engine/sluice/internal/record"
)

// An entry in the index of trace ids costs a tenth of a large commit's time, and 40 bytes. So [storeBulk] stores one
// row of trace_range for many messages.

const (
	// minTraceRange is the number of messages from which a row costs less than their entries.
	minTraceRange = 8
	// maxTraceRange limits how many messages a search reads for one row.
	maxTraceRange = 128
)

// traceTime is the SQL function trace_time.
func traceTime(m *record.Message) int64 { return int64(binary.BigEndian.Uint64(m.TraceID[:]) >> 20) }

// traceRanges returns, for each message, how many from it on are in the same row of trace_range. That is 0 if the
// message is in none.
func traceRanges(rows []*record.Message) []int {
	remaining := make([]int, len(rows))
	for first := 0; first < len(rows); {
		n := 0
		for _, m := range rows[first:min(len(rows), first+maxTraceRange)] {
			if !m.StartsTrace || traceTime(m) != traceTime(rows[first]) {
				break
			}
			n++
		}
		if n >= minTraceRange {
			for i := range n {
				remaining[first+i] = n - i
			}
		}
		first += max(n, 1)
	}
	return remaining
}

// dropTraceRangesSQL deletes the rows of trace_range whose last messages are being deleted from the queue $1. An earlier
// CTE named message must give their id, trace_id and in_trace_range.
const dropTraceRangesSQL = `
	DELETE FROM sluice.trace_range WHERE ctid = ANY (ARRAY(
		SELECT r.place FROM (SELECT sluice.trace_time(trace_id) AS time, array_agg(id) AS ids FROM message WHERE in_trace_range GROUP BY 1) m,
		LATERAL (SELECT ctid AS place, * FROM sluice.trace_range WHERE trace_time = m.time AND queue_id = $1 OFFSET 0) r
		WHERE (SELECT true FROM sluice.message WHERE queue_id = $1 AND id BETWEEN r.first_id AND r.last_id AND id <> ALL (m.ids)
		       ORDER BY id LIMIT 1) IS NULL))`
