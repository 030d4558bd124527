// Package cases reads, writes and runs channel tests, which are in *.test.yaml files.
package cases

import (
	"bytes"
	"slices"

	"go.yaml.in/yaml/v4"
)

// A File is the tests of one channel.
type File struct {
	// Channel is the channel's file, relative to the test file's folder. The default is the file with the same
	// base name.
	Channel string `yaml:"channel,omitempty"`
	// Env has the only environment variables that the channels can read.
	Env   map[string]string `yaml:"env,omitempty"`
	Tests []Test            `yaml:"tests" required:"true"`
}

// A Test is one message, and its expected result. Replies and Expect.Sent
// name a device of another channel as channel/device.
type Test struct {
	Name string `yaml:"name" required:"true"`
	// Instance, if set, limits the test to these instances. See [config.Channel.IsNamed].
	Instance []string `yaml:"instance,omitempty,flow" single:"true"`
	// Queue, if set, is where the message starts, in place of the source.
	Queue   string             `yaml:"queue,omitempty"`
	Input   Message            `yaml:"input" required:"true"`
	Replies map[string]Replies `yaml:"replies,omitempty"`
	Expect  Expect             `yaml:"expect"`
}

// A Message is a body with its key and metadata.
type Message struct {
	Content `yaml:",inline"`
	Key     string `yaml:"key,omitempty"`
	// Meta takes each entry's type from its JSON: text, a number, or else JSON.
	Meta map[string]JSON `yaml:"meta,omitempty"`
	HL7  Fields          `yaml:"hl7,omitempty"`
}

// Replies answer a device's calls in order. The last reply also answers all later calls.
type Replies []Reply

// MarshalYAML writes a single reply without a list around it.
func (r Replies) MarshalYAML() (any, error) {
	if len(r) == 1 {
		return r[0], nil
	}
	return []Reply(r), nil
}

// A Reply simulates a partner's answer. The zero Reply is plain success.
type Reply struct {
	Status  int               `yaml:"status,omitempty"`
	Headers map[string]string `yaml:"headers,omitempty"`
	Content `yaml:",inline"`
	Outage  string `yaml:"outage,omitempty"`
	Refusal string `yaml:"refusal,omitempty"`
}

// Expect is what a test compares. What is left out may be anything.
type Expect struct {
	// Outcome is how the message ends, after every hand-over. If it has several parts or copies, the first one
	// with the worst outcome counts: errored, then queued, then filtered.
	Outcome string `yaml:"outcome,omitempty" enum:"processed,filtered,errored,queued"`
	// Reason is a part of the reason that goes with the outcome.
	Reason string `yaml:"reason,omitempty"`
	// Route lists the queues reached, as channel/queue. Each appears once, in breadth-first order.
	Route []string `yaml:"route,omitempty"`
	// Fields are those that the first queue on the route gives the message.
	Fields map[string]string `yaml:"fields,omitempty"`
	// Sent lists every call of a device, retries included.
	Sent map[string][]Sent `yaml:"sent,omitempty"`
	// Message is the message as it ended.
	Message *Message `yaml:"message,omitempty"`
}

// Sent is one call that a device would make.
type Sent struct {
	// Target may begin with [AnyStart].
	Target  string            `yaml:"target,omitempty"`
	Headers map[string]string `yaml:"headers,omitempty"`
	Content `yaml:",inline"`
	HL7     Fields `yaml:"hl7,omitempty"`
	// Repeats lets the device make the same call again, any number of times.
	Repeats bool `yaml:"repeats,omitempty"`
}

// AnyStart stands for any text at the start of a [Sent.Target].
const AnyStart = "*"

// Marshal returns the text of a test file. If a test names an instance, each ${instance. in the file is escaped.
func Marshal(f File) ([]byte, error) {
	text, err := yaml.Dump(f, yaml.WithIndent(2), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(false))
	if slices.ContainsFunc(f.Tests, func(t Test) bool { return t.Instance != nil }) {
		text = bytes.ReplaceAll(text, []byte("${instance."), []byte("$${instance."))
	}
	return text, err
}
