package record

// Replaced is the outcome of the operator's step that closes a message, because a fix has taken its place.
const Replaced = "replace"

// IsReplaceable reports whether an edited copy of the message is a fix, which closes the message and takes its position.
// That is so if the message has failed or is being tried again, and for a fix that still waits.
// A copy of any other message is an ordinary new message.
func (s Summary) IsReplaceable() bool {
	switch s.State {
	case Errored, Shelved:
		return !s.Replaced
	case Queued:
		return !s.TriedAt.IsZero() || s.FixPosition != 0
	}
	return false
}
