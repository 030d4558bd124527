package devices

import "time"

// A Role is the place that a kind of device can take in a channel.
type Role string

// The roles.
const (
	// RoleSource devices are a [Source], and stand first.
	RoleSource Role = "source"
	// RoleProcessor devices are a [Processor] with no effect outside the message.
	RoleProcessor Role = "processor"
	// RoleDestination devices are a [Processor] that sends, and so stand after a queue.
	RoleDestination Role = "destination"
	// RoleExpander devices are an [Expander], and stand directly before a queue.
	RoleExpander Role = "expander"
)

// A Kind is a type of device that channel files can name. Make one with
// [SourceKind], [ProcessorKind], [DestinationKind] or [ExpanderKind].
//
// One config struct describes a kind's settings. Each exported field has a
// `yaml:"key"` tag and a `doc:"…"` sentence, and may have `required:"true"` or
// `enum:"a,b"`. An embedded struct's fields are inlined. A field is a string,
// bool, integer, float, [time.Duration], [Size], [Secret], [Expression],
// [Template] or [Code], or a struct, pointer, slice or string-keyed map of those.
// A list with `single:"true"` also takes one value. `jq:"reply"` marks jq or a template that
// reads an HTTP reply. `jq:"sent"` marks jq whose [Expression.Value] is only sent to the partner,
// so that a secret which it copies there does not restrict the message.
// The struct may implement [Validator], [PlaceValidator], [PeerValidator] and [Describer].
type Kind struct {
	// Type is the name in channel files, such as "http-send".
	Type string
	// Summary says in a sentence what the device does.
	Summary string
	Role    Role
	// Delays marks a kind whose job is to delay. It is refused where a message
	// has no stored place to wait in: ahead of the first queue, and in a synchronous stage.
	Delays bool
	// NewConfig returns a pointer to a config struct that holds the defaults.
	NewConfig func() any
	// Open makes a device from a filled and validated result of NewConfig. It
	// does not wait on the network: an outage is for Run or Process to report.
	Open func(config any, env Env) (any, error)
}

// SourceKind describes a kind of source. Maps and slices in defaults are
// replaced by a channel file's, never written to.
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
		Type: name, Summary: summary, Role: role,
		NewConfig: func() any { config := defaults; return &config },
		Open:      func(config any, env Env) (any, error) { return open(*config.(*C), env) },
	}
}

// A Validator is a config struct with rules beyond its fields' types. It
// touches no network or file.
type Validator interface {
	Validate() []Problem
}

// A PlaceValidator is a config struct with rules about the rest of its channel.
// It is asked only if the settings that it can see have no findings.
type PlaceValidator interface {
	ValidatePlace(Place) []Problem
}

// A PeerValidator is a config struct whose device claims something, such as a
// port, that another channel's may claim too.
type PeerValidator interface {
	// ValidatePeer is given the config struct of a device of the same type, in
	// a channel that was loaded earlier. Neither has findings of its own. A
	// problem must not quote the peer's settings, which may hold its secrets.
	ValidatePeer(channel string, peer any) []Problem
}

// A Place is where a device stands.
type Place struct {
	// Earlier has the config structs of the devices before it, in order, less queues and branches.
	Earlier []any
	// Timeout is the longest that one call of the device may take. It is 0 for a source.
	Timeout time.Duration
	// Synchronous says that the queue before it is synchronous, so a message that fails is not stored.
	Synchronous bool
}

// A Problem is a mistake in a device's settings.
type Problem struct {
	// Key leads to the setting at fault, such as {"headers", "Host"}. It is
	// empty when the device as a whole is meant.
	Key []string
	// Text says what is wrong and what to write.
	Text string
	// At is the byte of a [Code] setting at which the mistake lies, counted
	// from 1. The finding is then placed there. It is 0 for the whole setting.
	At int
}

// A Describer is a config struct that can say in a few words, for the console,
// what its device is set to do, such as "POST https://erp.example.com/orders".
type Describer interface {
	Describe() string
}
