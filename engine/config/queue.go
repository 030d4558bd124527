package config

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A Mode is the way in which a queue hands messages to its devices.
type Mode string

// Regular stores and acknowledges a message, and then processes it.
const Regular Mode = "regular"

// Queue is the settings of the queue device.
type Queue struct {
	Mode            Mode                          `yaml:"mode" enum:"regular" doc:"How messages are handed to the devices."`
	Batch           Batch                         `yaml:"batch" doc:"The size of one read from the database."`
	EmptySleep      time.Duration                 `yaml:"empty_sleep" doc:"How often an idle queue looks for work unasked. Arrivals wake it at once."`
	Cache           devices.Size                  `yaml:"cache" doc:"How much of the fresh arrivals stays in memory and skips the read. 0 turns it off."`
	HistoryMaxBytes devices.Size                  `yaml:"history_max_bytes" doc:"Cuts what is kept for viewing, never what is delivered or resumed."`
	Fields          map[string]devices.Expression `yaml:"fields" doc:"Values to index, search by and show as columns."`
}

// Batch caps how many messages are handled together.
type Batch struct {
	MaxCount int          `yaml:"max_count" doc:"The most messages."`
	MaxBytes devices.Size `yaml:"max_bytes" doc:"The most bytes. One message above it goes alone."`
}

// DefaultQueue returns the settings of a queue that sets none.
func DefaultQueue() Queue {
	return Queue{
		Mode:            Regular,
		Batch:           Batch{MaxCount: 100, MaxBytes: 20 * devices.MB},
		EmptySleep:      5 * time.Second,
		Cache:           5 * devices.MB,
		HistoryMaxBytes: devices.MB,
	}
}
