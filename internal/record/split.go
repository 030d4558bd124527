package record

import (
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// FileNameEntry is the entry of the metadata in which a source names a message's file.
const FileNameEntry = "file_name"

// A Split is a file or a message that was divided into parts.
type Split struct {
	ID [16]byte
	// Queue is the queue of the parts.
	Queue QueueID
	// Message is the one that was divided. It is 0 if that is not stored, or not yet.
	Message  int64
	TraceID  [16]byte
	FileName string
	Parts    int64
	// Hops and Restricted are those of the message, and become those of the summary.
	Hops       int32
	Restricted bool
}

// A SplitProgress is a split with the states of its parts. Purged parts count in their last state.
type SplitProgress struct {
	Split
	Channel, QueueName string
	// Stored is the sum of the four states. Errored includes the shelved parts.
	Stored, Waiting, Processed, Filtered, Errored int64
	// Shelved counts the errored parts that are shelved now, and PurgedErrored those that are purged.
	Shelved, PurgedErrored int64
	// StoredAt is when the last parts were stored. CompletedAt is zero until every part has
	// ended, or until the file is reported as incomplete.
	CreatedAt, StoredAt, CompletedAt time.Time
}

// Count adds a part that has been stored.
func (p *SplitProgress) Count(state State) {
	p.Stored++
	switch state {
	case Processed:
		p.Processed++
	case Filtered:
		p.Filtered++
	case Errored, Shelved:
		p.Errored++
	default:
		p.Waiting++
	}
}

// LacksParts reports whether some parts are not stored.
func (p SplitProgress) LacksParts() bool { return p.Stored < p.Parts }

// IsComplete reports whether every part has been stored, and has ended.
func (p *SplitProgress) IsComplete() bool { return p.Stored == p.Parts && p.Waiting == 0 }

// Summary returns the message for on_complete.
func (p *SplitProgress) Summary() *devices.Message {
	summary := struct {
		Parts     int64   `json:"parts"`
		Processed int64   `json:"processed"`
		Filtered  int64   `json:"filtered"`
		Errored   int64   `json:"errored"`
		FileName  *string `json:"file_name"`
		TraceID   string  `json:"trace_id"`
	}{Parts: p.Parts, Processed: p.Processed, Filtered: p.Filtered, Errored: p.Errored, TraceID: hex.EncodeToString(p.TraceID[:])}
	m := &devices.Message{TraceID: summary.TraceID, Restricted: p.Restricted}
	if p.FileName != "" {
		summary.FileName = &p.FileName
		m.SetMeta(FileNameEntry, devices.Text(p.FileName))
	}
	body, _ := json.Marshal(summary) // numbers and strings always encode
	m.SetBody(body)
	return m
}

// ParseSplitID decodes the id of a split from its 32 hex digits.
func ParseSplitID(text string) (id [16]byte, ok bool) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != len(id) {
		return id, false
	}
	return [16]byte(raw), true
}
