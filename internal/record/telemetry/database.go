package telemetry

import "time"

// A Table is PostgreSQL's statistics for one of the tables that all queues share.
type Table struct {
	Name                      string
	Bytes, LiveRows, DeadRows int64
	// BlocksHit were found in PostgreSQL's buffers, and BlocksRead were not.
	BlocksHit, BlocksRead int64
	// VacuumedAt is zero if the table was never vacuumed.
	VacuumedAt time.Time
}

// A Blocker is something that keeps vacuum from removing the rows that were deleted or updated since it began.
type Blocker struct {
	// Kind is "session", "prepared transaction" or "replication slot". For a session, Name is its process id.
	Kind, Name        string
	User, Application string
	// Since is zero if PostgreSQL does not show it, as for another user's session.
	Since time.Time
	// Behind counts the transactions that have begun after it.
	Behind int64
}

// PoolUse counts one pool's connections.
type PoolUse struct {
	Name             string
	InUse, Open, Max int32
}
