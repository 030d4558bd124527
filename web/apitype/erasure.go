package apitype

import (
	"time"

	"github.com/sluice-engine/sluice/internal/record"
)

// An ErasureRequest asks to erase the person who has a value in a declared field.
type ErasureRequest struct {
	Field   string `json:"field"`
	Value   string `json:"value"`
	Waiting bool   `json:"waiting,omitempty"`
	DryRun  bool   `json:"dry_run,omitempty"`
}

// An Erasure is a dry run, a running erasure or a receipt. It never has the value.
type Erasure struct {
	ID      string `json:"id,omitempty"`
	State   string `json:"state"`
	Field   string `json:"field"`
	Waiting bool   `json:"waiting"`
	// Summary says in a sentence what has happened. Problems say why data is left, and Notes what could not be checked.
	Summary  string   `json:"summary"`
	Problems []string `json:"problems"`
	Notes    []string `json:"notes"`

	Removed int64          `json:"removed"`
	Emptied int64          `json:"emptied"`
	Left    int64          `json:"left"`
	AtLeast bool           `json:"at_least,omitempty"`
	Counts  []ErasureCount `json:"counts"`

	Scrubbed   map[string]int64 `json:"scrubbed,omitempty"`
	Kept       map[string]int64 `json:"kept,omitempty"`
	Doubtful   map[string]int64 `json:"doubtful,omitempty"`
	Spared     int64            `json:"spared"`
	SparedIDs  []string         `json:"spared_ids"`
	Mentions   int64            `json:"mentions"`
	MentionIDs []string         `json:"mention_ids"`
	Undeclared []string         `json:"queues_without_field,omitempty"`

	By         string    `json:"by"`
	CreatedAt  time.Time `json:"created_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// An ErasureCount is about the messages of one queue in one state.
type ErasureCount struct {
	Channel string       `json:"channel"`
	Queue   string       `json:"queue"`
	State   record.State `json:"state"`
	Removed int64        `json:"removed"`
	Emptied int64        `json:"emptied"`
	Left    int64        `json:"left"`
}
