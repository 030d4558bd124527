package record

import "time"

// A LogPosition is a position in a log that is ordered by time.
type LogPosition struct {
	At time.Time
	ID int64
}
