package devices

import "time"

// A Role says what a kind of device does, and so where in a channel it may be
// used.
type Role string

// The roles.
const (
	// RoleSource devices are a [Source], and come first in a channel.
	RoleSource Role = "source"
	// RoleProcessor devices are a [Processor] with no effect outside the message.
	RoleProcessor Role = "processor"
	// RoleDestination devices are a [Processor] that sends. They must come after
	// a queue.
	RoleDestination Role = "destination"
	// RoleExpander devices are an [Expander]. They must come directly before a
	// queue.
	RoleExpander Role = "expander"
)

// A Kind is a type of device that channel files can name. Make one with
// [SourceKind], [ProcessorKind], [DestinationKind] or [ExpanderKind].
//
// One config struct describes a kind's settings. A field is a string, bool,
// integer, float, [time.Duration], [Size], [Secret], [Expression], [Template]
// or [Code], or a struct, pointer, slice or string-keyed map of those. An
// embedded struct's fields are inlined. Each exported field has a `yaml:"key"`
// tag and a `doc:"…"` sentence. These tags are optional:
//
//   - `required:"true"`: the setting must be given.
//   - `enum:"a,b"`: the allowed values.
//   - `single:"true"`: a list also accepts a single value.
//   - `shorthand:"true"`: a single value may be written for the struct, and sets this field.
//   - `placeholder:"url"`: the form that an unset secret takes in a test or a replay.
//     The others are name-or-url, postgres, address, number and word.
//   - `jq:"reply"`: the jq or template reads a partner's reply.
//   - `jq:"poll"`: it belongs to a polling source, and may also read $cursor.
//   - `jq:"sent"`: the [Expression.Value] is only sent to the partner, so a
//     secret that is copied into it does not restrict the message. It may follow
//     another value, after a comma.
//
// The struct may implement [Validator], [PlaceValidator], [PeerValidator] and
// [Describer].
type Kind struct {
	// Type is the name in channel files, such as "http-send".
	Type string
	// Summary says in a sentence what the device does.
	Summary string
	Role    Role
	// Delays marks a kind whose job is to delay messages. Such a device is
	// refused where a message is not stored and so cannot wait: before the first
	// queue, and in a synchronous stage.
	Delays bool
	// Streams marks a kind whose devices are a [Streamer].
	Streams bool
	// Decodes marks a source that emits text which it has decoded itself. The
	// setting charset then goes to [Env.Charset], and not to its messages.
	Decodes bool
	// NewConfig returns a pointer to a config struct that holds the defaults.
	NewConfig func() any
	// Open creates a device from a result of NewConfig that has been filled in
	// and validated. It must not wait for the network. Run or Process reports an
	// outage later.
	Open func(config any, env Env) (any, error)
}

// SourceKind describes a kind of source. The maps and slices in defaults are
// never modified: a channel file's values replace them.
func SourceKind[C any](name, summary string, defaults C, open func(C, Env) (Source, error)) Kind {
	return newKind(name, summary, RoleSource, defaults, open)
}

// ProcessorKind describes a kind of processor that has no outside effect.
func ProcessorKind[C any](name, summary string, defaults C, open func(C, Env) (Processor, error)) Kind {
	return newKind(name, summary, RoleProcessor, defaults, open)
}

// DestinationKind describes a kind of processor that sends.
func DestinationKind[C any](name, summary string, defaults C, open func(C, Env) (Processor, error)) Kind {
	return newKind(name, summary, RoleDestination, defaults, open)
}

// ExpanderKind describes a kind of expander.
func ExpanderKind[C any](name, summary string, defaults C, open func(C, Env) (Expander, error)) Kind {
	return newKind(name, summary, RoleExpander, defaults, open)
}

func newKind[C, D any](name, summary string, role Role, defaults C, open func(C, Env) (D, error)) Kind {
	return Kind{
		Type:    name,
		Summary: summary,
		Role:    role,
		NewConfig: func() any {
			config := defaults
			return &config
		},
		Open: func(config any, env Env) (any, error) { return open(*config.(*C), env) },
	}
}

// A Choice is a string type whose allowed values are not known until the program runs. It replaces the tag enum.
type Choice interface {
	Choices() []string
}

// A Validator is a config struct that has rules beyond the types of its fields.
// Validate must not use the network or files.
type Validator interface {
	Validate() []Problem
}

// A PlaceValidator is a config struct that has rules about the rest of its
// channel. It is called only if the settings that it can see have no findings.
type PlaceValidator interface {
	ValidatePlace(Place) []Problem
}

// A PeerValidator is a config struct whose device uses something, such as a
// port, that a device in another channel may also want.
type PeerValidator interface {
	// ValidatePeer gets the config struct of a device of the same type, in a
	// channel that was loaded earlier. Both structs have passed their own
	// validation. A problem must not quote the peer's settings, because they may
	// contain secrets.
	ValidatePeer(channel string, peer any) []Problem
}

// A Place describes a device's position in its channel.
type Place struct {
	// Earlier has the config structs of the devices before it, in order, without
	// queues and branches.
	Earlier []any
	// Timeout is the longest that one call of the device may take. It is 0 for a source.
	Timeout time.Duration
	// Synchronous is true if the queue before it is synchronous, so a message
	// that fails is not stored. For a source, that is the first queue.
	Synchronous bool
}

// A Problem is a mistake in a device's settings.
type Problem struct {
	// Key is the path to the wrong setting, such as {"headers", "Host"}. It is
	// empty if the problem concerns the whole device.
	Key []string
	// Text says what is wrong and what to write.
	Text string
	// At is the position of the mistake in a [Code] setting, in bytes from 1. The
	// finding then points there. It is 0 for the whole setting.
	At int
}

// A Describer is a config struct that can summarize its settings in a few words
// for the console, such as "POST https://erp.example.com/orders".
type Describer interface {
	Describe() string
}

// Require returns no problem if ok is true, and otherwise one with the text and the key.
func Require(ok bool, text string, key ...string) []Problem {
	if ok {
		return nil
	}
	return []Problem{{Key: key, Text: text}}
}
