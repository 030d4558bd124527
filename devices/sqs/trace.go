package sqs

import (
	"regexp"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

// traceHeader names the system attribute that carries an X-Ray trace. The
// metadata has the same name.
const traceHeader = "AWSTraceHeader"

// traceHeaderPattern matches printable ASCII that has a Root field. SQS refuses a message whose header is malformed.
var traceHeaderPattern = regexp.MustCompile(`^([ -~]*; ?)?Root=1-[0-9a-fA-F]{8}-[0-9a-fA-F]{24}(;[ -~]*)?$`)

// addTrace adds the message's trace context to its attributes, and passes on an
// X-Ray header. It skips a trace attribute that the settings define, or that
// would exceed the limit on attributes or on size.
func (c SendConfig) addTrace(it *item) {
	if header := it.message.Meta[traceHeader].Data; traceHeaderPattern.MatchString(header) {
		it.traceHeader = header
	}
	trace := it.message.Trace()
	limit := maxMessageBytes
	if c.S3Bucket != "" && it.object == nil {
		limit = min(limit, int(c.S3Threshold))
	}
	add := func(name, text string) bool {
		_, named := c.Attributes[name]
		_, set := it.attributes[name]
		if set || named || text == "" || len(it.attributes) >= maxAttributes {
			return false
		}
		it.attributes[name] = toAttribute(devices.Text(text))
		if it.size() > limit {
			delete(it.attributes, name)
			return false
		}
		it.traceAttributes = append(it.traceAttributes, name)
		return true
	}
	_, named := c.Attributes[devices.TraceParent]
	forwarded := !named && slices.Contains(c.ForwardMeta, devices.TraceParent)
	added := add(devices.TraceParent, trace.Parent)
	if added || forwarded {
		add(devices.TraceState, trace.State)
	}
}

// hasTrace reports whether addTrace added anything.
func (it *item) hasTrace() bool { return it.traceAttributes != nil || it.traceHeader != "" }

// dropTrace removes what addTrace added.
func (it *item) dropTrace() {
	for _, name := range it.traceAttributes {
		delete(it.attributes, name)
	}
	it.traceAttributes = nil
	it.traceHeader = ""
}
