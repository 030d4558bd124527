// Package config turns channel files into checked channels, or into findings
// that name the file, line and column of each mistake.
package config

import (
	"crypto/sha256"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/redact"
)

// The types of the devices that are the engine's own.
const (
	QueueType  = "queue"
	BranchType = "branch"
)

// A Channel is a checked channel file: at most one source, which stands
// first, then processors and at least one queue.
type Channel struct {
	Name        string
	Description string
	// RenamedFrom is the name that the channel had before, or empty.
	RenamedFrom string
	// File is the path that the channel was read from.
	File    string
	Devices []Device
	// Redactor hides the channel's secrets, passwords and tokens.
	Redactor *redact.Redactor
	// Written is the file's text, with no variable filled in and with its secrets masked.
	Written string
	// Version names the written text in a few characters. It is the same wherever the file is.
	Version string
	// Inputs is a digest of the file's bytes and of every value filled in. It tells whether a
	// reload changes the channel. Secrets go into it, so it is never stored or shown.
	Inputs [sha256.Size]byte
	// Unchecked names each setting that was not checked, since a placeholder stood for its variable.
	Unchecked Findings
}

// A Device is one link of a channel.
type Device struct {
	Name string
	Type string
	// RenamedFrom is the name that the device had before, or empty.
	RenamedFrom string
	// Queue holds a queue's settings, and is nil for any other device.
	Queue *Queue
	// Branch holds a branch's settings, and is nil for any other device.
	Branch *Branch
	// Kind and Config are set for the rest. Config is for Kind.Open.
	Kind   devices.Kind
	Config any
	// Policy is set for all but sources and queues.
	Policy
	// UsesSecret says that a secret is filled into a setting that the device reads as data.
	UsesSecret bool
}

// RestrictsSteps reports whether what the device says of a message may hold a secret in a form that masking misses.
func (d Device) RestrictsSteps() bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	return d.UsesSecret
}

// A Policy is the settings that fit any processor.
type Policy struct {
	Retry    *Retry        `yaml:"retry" doc:"Tries a failure again, in its place, before the message is errored."`
	Timeout  time.Duration `yaml:"timeout" doc:"The longest that one call of the device may take, not counting waits for memory."`
	Restrict *bool         `yaml:"restrict" doc:"Whether only administrators may read what the device makes. By default that is so if it puts a secret into the message."`
}

// Retry says how often and how soon a failure is tried again.
type Retry struct {
	Attempts int           `yaml:"attempts" doc:"How many tries in all, the first included."`
	Initial  time.Duration `yaml:"initial" doc:"The wait after the first failure. It doubles each time."`
	Max      time.Duration `yaml:"max" doc:"The longest wait."`
	// GiveUpAfter is 0 for never.
	GiveUpAfter time.Duration `yaml:"give_up_after" doc:"Errors a message that has been failing at the device for this long, even in an outage."`
}
