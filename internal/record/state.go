package record

// A State says how far a stored message has come.
type State string

// Waits reports whether a message in this state is still to be processed.
func (s State) Waits() bool { return s == Queued || s == Delayed }

// The states. The first two wait, and the rest are settled.
const (
	Queued    State = "queued"
	Delayed   State = "delayed"
	Processed State = "processed"
	Filtered  State = "filtered"
	Errored   State = "errored"
	Shelved   State = "shelved"
)

// States returns every state, in the order that they are shown.
func States() []State { return []State{Queued, Delayed, Processed, Filtered, Errored, Shelved} }

// Counts are the messages now stored in a queue, by state.
type Counts struct {
	Queued, Delayed, Processed, Filtered, Errored, Shelved int64
	// Bytes is the size, as received, of those that wait.
	Bytes int64
	// Returned counts the failures that synchronous mode has returned to the source, in total.
	Returned int64
}

// Of returns the count for one state.
func (c Counts) Of(state State) int64 {
	switch state {
	case Queued:
		return c.Queued
	case Delayed:
		return c.Delayed
	case Processed:
		return c.Processed
	case Filtered:
		return c.Filtered
	case Errored:
		return c.Errored
	case Shelved:
		return c.Shelved
	}
	return 0
}

// Stored counts the messages in all states.
func (c Counts) Stored() int64 {
	return c.Queued + c.Delayed + c.Processed + c.Filtered + c.Errored + c.Shelved
}
