package doubt

import (
	"encoding/json"
	"time"
)

// A Record is the failure history of a waiting message at its current device. It is
// stored in the database: fields may be added, but their meaning must never change.
type Record struct {
	// Since is the time of the first failure or cancel, and At that of the last.
	Since time.Time `json:"since,omitzero"`
	At    time.Time `json:"at,omitzero"`
	// Doubtful is set if the last failure was doubtful, and Doubts counts the doubtful failures.
	Doubtful bool `json:"doubtful,omitempty"`
	Doubts   int  `json:"doubts,omitempty"`
	// Unanswered counts the attempts that got no answer.
	Unanswered int `json:"unanswered,omitempty"`
	// SuspectSince is when the message used its last attempt. Only a message sent after that is evidence.
	SuspectSince time.Time `json:"suspect_since,omitzero"`
	// Unproven counts the failures since then for which there was no evidence.
	Unproven int `json:"unproven,omitempty"`
}

// IsSuspect reports whether the message waits for evidence. r may be nil.
func (r *Record) IsSuspect() bool { return r != nil && r.Doubtful && !r.SuspectSince.IsZero() }

// MayHaveArrived reports whether an attempt got no answer. r may be nil.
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
	_ = json.Unmarshal([]byte(text), r) // a field that cannot be read stays zero
	return r
}
