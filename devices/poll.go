package devices

import "time"

// A Poller is a source that asks its partner for messages from time to time. It
// runs on one node. The console shows its status, and an operator can start a
// poll. Both methods are called concurrently with Run, and must not block.
type Poller interface {
	Singleton
	// PollStatus returns false unless Run is running.
	PollStatus() (status PollStatus, running bool)
	// PollNow starts a poll at once, or after the one that is under way.
	PollNow()
}

// PollStatus describes a [Poller]'s latest poll.
type PollStatus struct {
	// LastPoll is when the latest poll ended. It is zero before the first.
	LastPoll time.Time
	// Found counts the new messages of that poll.
	Found int
	// NextPoll is zero while a poll is under way.
	NextPoll time.Time
	// Waiting says why the source has not yet taken all that it has seen, or is empty.
	Waiting string
	// Error is why the latest poll failed, or is empty.
	Error string
}

// A CursorKeeper is a [Poller] whose [State] has a cursor, which an operator can
// see and reset. Its methods are called on any node, and must not block.
type CursorKeeper interface {
	Poller
	// Cursor returns the cursor in a value of the state. It is empty at the start.
	Cursor(state string) string
	// ResetCursor returns the value that replaces state. An error says what is wrong with the new cursor.
	ResetCursor(state string, reset CursorReset) (string, error)
}

// A CursorReset is an operator's request to move a cursor.
type CursorReset struct {
	// Cursor is empty to go back to the start.
	Cursor string
	// Again asks that nothing that was stored before the reset counts as a repeat any more.
	Again bool
}
