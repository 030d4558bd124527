// Package archive reads and writes the files in which messages leave and enter a queue: JSON
// Lines, which keep every byte, and CSV, which lists them for a spreadsheet.
package archive

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// Version is that of the JSON Lines format. It rises when a key changes its
// meaning. A new key needs no new version, since a reader refuses a line with a key that it does not know.
const Version = 1

// A Record is one message as it was received, with its state at the time of the export. A [Reader] fills in only
// the fields that an import uses.
type Record struct {
	Details
	Meta devices.Metadata
	Body []byte
}

// Details are the fields of a [Record] other than its metadata and body.
type Details struct {
	ID         string            `json:"id"`
	ReceivedAt time.Time         `json:"received_at,omitzero"`
	TriedAt    time.Time         `json:"tried_at,omitzero"`
	State      string            `json:"state,omitempty"`
	Attempts   int32             `json:"attempts,omitempty"`
	Device     string            `json:"device,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	Key        string            `json:"key,omitempty"`
	TraceID    string            `json:"trace_id,omitempty"`
	SourceID   string            `json:"source_id,omitempty"`
	Fields     map[string]string `json:"fields,omitempty"`
	Size       int32             `json:"size,omitempty"`
	// ReplacedBy is the id of the fix that has replaced the message, or "0" if nothing was stored for that fix.
	ReplacedBy string `json:"replaced_by,omitempty"`
	// Ahead says that the body must still go through the devices before the queue.
	Ahead bool `json:"ahead,omitempty"`
	// Erased says that there is no body.
	Erased bool `json:"erased,omitempty"`
	// Restricted says that only administrators may read the body and the metadata.
	Restricted bool `json:"restricted,omitempty"`
	// Withheld says that they were left out for that reason.
	Withheld bool `json:"withheld,omitempty"`
}

// IsSkipped reports whether an import leaves the message out, because it has no body or a fix has replaced it.
func (d Details) IsSkipped() bool { return d.Erased || d.ReplacedBy != "" }

// A Writer writes one file. It buffers, so a file that fails early has written nothing.
type Writer interface {
	Write(*Record) error
	// Finish marks the file as complete, and flushes it.
	Finish() error
}

// An opening is the first line of an export.
type opening struct {
	Version    int       `json:"sluice_export"`
	Channel    string    `json:"channel"`
	Queue      string    `json:"queue"`
	ExportedAt time.Time `json:"exported_at"`
}

// A Closing is the last line of a complete export.
type Closing struct {
	End      bool  `json:"end"`
	Messages int64 `json:"messages"`
	Withheld int64 `json:"withheld_messages,omitempty"`
}

// A value is an entry of metadata, as either text or bytes.
type value struct {
	Type   devices.Type `json:"type"`
	Label  string       `json:"label,omitempty"`
	Value  *string      `json:"value,omitempty"`
	Base64 *string      `json:"base64,omitempty"`
}

// A head is a message's line without its body.
type head struct {
	Details
	Metadata map[string]value `json:"metadata,omitempty"`
}

const bufferSize = 64 << 10
