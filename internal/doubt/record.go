package doubt

import (
	"encoding/json"
	"time"
)

// A Record is what a waiting message has met at its present device. It is a
// storage format: add to it, and never change what a name means.
type Record struct {
	// Since is the time of the first failure or cancel, and At that of the last.
	Since time.Time `json:"since,omitzero"`
	At    time.Time `json:"at,omitzero"`
	// Doubtful says that the last was a doubtful failure, and Doubts counts those.
	Doubtful bool `json:"doubtful,omitempty"`
	Doubts   int  `json:"doubts,omitempty"`
	// Unanswered counts the tries that got no answer.
	Unanswered int `json:"unanswered,omitempty"`
	// SuspectSince is when the message had used its attempts. Only a message sent from then on is evidence.
	SuspectSince time.Time `json:"suspect_since,omitzero"`
	// Unproven counts the failures since then that found no evidence.
	Unproven int `json:"unproven,omitempty"`
}

// IsSuspect reports whether the message waits for evidence. r may be nil.
func (r *Record) IsSuspect() bool { return r != nil && r.Doubtful && !r.SuspectSince.IsZero() }

// MayHaveArrived reports whether a try got no answer. r may be nil.
func (r *Record) MayHaveArrived() bool { return r != nil && r.Unanswered > 0 }

// Encode returns the record as it is stored, which is empty for nil.
func (r *Record) Encode() string {
	if r == nil {
		return ""
	}
	text, _ := json.Marshal(r) // its times come from the clock, so they are in range
	return string(text)
}

// Decode reads what [Record.Encode] has written.
func Decode(text string) *Record {
	if text == "" {
		return nil
	}
	r := new(Record)
	_ = json.Unmarshal([]byte(text), r) // a field that can't be read starts again
	return r
}
