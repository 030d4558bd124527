package fragment

// A trace id that Sluice makes begins with the time. The message that it was made for is indexed only by that time,
// which many messages share. All other messages are indexed by their whole trace id.

// TraceStartsSQL returns a query for the messages that started the traces from first to last. It has one row for each trace.
func TraceStartsSQL(columns, first, last string) string {
	return `SELECT ` + columns + ` FROM sluice.message
		WHERE starts_trace AND sluice.trace_time(trace_id) COLLATE "C" BETWEEN sluice.trace_time(` + first + `) AND sluice.trace_time(` + last + `)
		  AND trace_id BETWEEN ` + first + ` AND ` + last
}

// InTraceSQL returns a subquery for the messages of a trace. rest follows the WHERE clause of the query for all but the
// message that started it. So rest can add conditions, an order and a limit, but the caller must apply those again.
func InTraceSQL(columns, trace, rest string) string {
	return `((` + TraceStartsSQL(columns, trace, trace) + ` LIMIT 1)
		UNION ALL (SELECT ` + columns + ` FROM sluice.message WHERE NOT starts_trace AND trace_id = ` + trace + ` ` + rest + `))`
}
