package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// The device types that the engine implements itself.
const (
	QueueType  = "queue"
	BranchType = "branch"
)

// A Channel is a validated channel file, or one of its instances: at most one source, which comes
// first, then processors and at least one queue.
type Channel struct {
	Name        string
	Description string
	// RenamedFrom is the name that the channel had before, or empty.
	RenamedFrom string
	// File is the path that the channel was read from.
	File    string
	Devices []Device
	// Scope is what the channel's jq programs and scripts share.
	Scope query.Scope
	// Redactor hides the channel's secrets, passwords and tokens.
	Redactor *redact.Redactor
	// MaskedText is the file's text, with no variable filled in and with its secrets masked. Of the instances it has
	// only the values that this channel uses. Comments at its end give the version of each library and table.
	MaskedText string
	// Version is a short digest of the masked text. It does not depend on the file's path.
	Version string
	// InputDigest is a digest of the file, its libraries and tables, and every substituted value, used to
	// detect whether a reload changes the channel. It depends on secrets, so it is never stored or shown.
	InputDigest [sha256.Size]byte
	// Unchecked lists the settings that were not validated because they contain a placeholder.
	Unchecked Findings
	// SendsTo names the channels that this one has as targets.
	SendsTo []string

	maxDepth int
	instance *instance
}

// Charset returns the preferred name of the setting charset of the channel's source, or "" if that does not apply to its messages.
func (c *Channel) Charset() string {
	if c.Devices[0].Kind.Decodes {
		return ""
	}
	setting := c.Devices[0].source.Charset
	if known, err := charset.Lookup(setting); err == nil && setting != "" {
		return known.String()
	}
	return setting
}

// SettingsDigest returns a short digest of the settings of a source or an expander, without its secrets.
func (c *Channel) SettingsDigest(position int) string {
	d := c.Devices[position]
	settings, _ := json.Marshal(d.Config) // a type that has no JSON leaves the description
	text := fmt.Sprintf("%s %s %s", d.Type, settings, d.source.Charset)
	if describer, ok := d.Config.(devices.Describer); ok {
		text += describer.Describe()
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(c.Redactor.String(text))))
}

// Env returns the fields of a device's environment that come from the file. position is the device's index.
func (c *Channel) Env(position int) devices.Env {
	d := c.Devices[position]
	env := devices.Env{
		Channel: c.Name, Device: d.Name, MaxDepth: c.maxDepth, Namespaces: c.Scope.Namespaces,
		Restricted: d.RestrictsSteps(), Redact: c.Redactor.String,
	}
	if d.Kind.Decodes {
		env.Charset = d.source.Charset
	}
	if position > 0 {
		env.Previous = c.Devices[position-1].Config
	}
	for _, later := range c.Devices[position+1:] {
		if later.Config != nil {
			env.Later = append(env.Later, later.Config)
		}
	}
	if d.Kind.Role == devices.RoleSource {
		// An expander comes directly before a queue. A synchronous queue stores nothing before it is processed.
		env.Streams = c.Devices[1].Kind.Streams && c.Devices[2].Queue.Mode != Synchronous
	}
	return env
}

// A Device is the configuration of one device in a channel.
type Device struct {
	Name string
	Type string
	// RenamedFrom is the name that the device had before, or empty.
	RenamedFrom string
	// Queue is a queue's settings, and is nil for any other device.
	Queue *Queue
	// Branch is a branch's settings, and is nil for any other device.
	Branch *Branch
	// Kind and Config are set for all other devices. Config is the argument of Kind.Open.
	Kind   devices.Kind
	Config any
	// Policy is set for all but sources and queues.
	Policy
	// UsesSecret is set if a secret was substituted into a setting that the device uses as data.
	UsesSecret bool

	source sourceSettings
}

// SummaryQueue returns the device's setting on_complete, which is channel/queue or empty.
func (d Device) SummaryQueue() string {
	if completer, ok := d.Config.(devices.Completer); ok {
		return completer.SummaryQueue()
	}
	return ""
}

// RestrictsSteps reports whether only administrators may read what the device records about a
// message. By default that is so if it may contain a secret in a form that redaction would miss.
func (d Device) RestrictsSteps() bool {
	if d.Restrict != nil {
		return *d.Restrict
	}
	return d.UsesSecret
}

// A Policy is the settings that every processor accepts.
type Policy struct {
	Retry    *Retry        `yaml:"retry" doc:"Retries a failure before the message is errored; retry: {} takes the defaults. Permanent failures are never retried, and outages use no attempts."`
	Timeout  time.Duration `yaml:"timeout" doc:"The longest that one call of the device may take, not counting waits for memory."`
	Restrict *bool         `yaml:"restrict" doc:"Whether only administrators may read the device's output. By default they alone may if the device puts a secret into the message. Set false if the output reveals nothing, as with a signature."`
}

// Retry says how often and how soon a failure is tried again.
type Retry struct {
	Attempts int           `yaml:"attempts" doc:"How many tries in all, the first included."`
	Initial  time.Duration `yaml:"initial" doc:"The wait after the first failure. It doubles each time."`
	Max      time.Duration `yaml:"max" doc:"The longest wait."`
	// GiveUpAfter is 0 for never.
	GiveUpAfter time.Duration `yaml:"give_up_after" doc:"Errors a message this long after its first failure at the device, even in an outage. A last try is made at that time, whatever Retry-After says."`
}
