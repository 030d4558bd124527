package record

// A Match says which value of a message a search has matched. The API shows it.
type Match string

// The values that a search looks at.
const (
	MatchedField    Match = "field"
	MatchedSourceID Match = "source_id"
	MatchedTraceID  Match = "trace_id"
	// MatchedID is Sluice's own number for the message. It says nothing about the message's content.
	MatchedID Match = "id"
)

// A Hit is a message that a search has found.
type Hit struct {
	Summary
	Matched Match
	// Field is the name of the field, for [MatchedField].
	Field string
}
