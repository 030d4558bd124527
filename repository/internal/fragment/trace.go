package fragment

// The index of trace ids leaves out most messages that started a trace in a large commit. The table trace_range
// leads to those. No two of them have the same trace.

// TraceRangesSQL returns a query for those messages, if their trace ids are from first to last.
func TraceRangesSQL(columns, first, last string) string {
	return `SELECT ranged.* FROM sluice.trace_range tr, LATERAL (
			SELECT ` + columns + ` FROM sluice.message
			WHERE queue_id = tr.queue_id AND id BETWEEN tr.first_id AND tr.last_id AND trace_id BETWEEN ` + first + ` AND ` + last + ` OFFSET 0) ranged
		WHERE tr.trace_time BETWEEN sluice.trace_time(` + first + `) AND sluice.trace_time(` + last + `)`
}

// InTraceSQL returns a subquery for the messages of a trace. rest follows the WHERE clause of the query for those in
// the index. So rest can add conditions, an order and a limit, but the caller must apply those again.
func InTraceSQL(columns, trace, rest string) string {
	return `((` + TraceRangesSQL(columns, trace, trace) + ` LIMIT 1)
		UNION ALL (SELECT ` + columns + ` FROM sluice.message WHERE NOT in_trace_range AND trace_id = ` + trace + ` ` + rest + `))`
}
