package sqs

import (
	"regexp"
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

// traceHeader is the system attribute that carries an X-Ray trace, and the metadata that keeps it.
const traceHeader = "AWSTraceHeader"

// traceHeaderPattern matches printable ASCII that has a Root field. SQS refuses a message whose header is malformed.
var traceHeaderPattern = regexp.MustCompile(`^([ -~]*; ?)?Root=1-[0-9a-fA-F]{8}-[0-9a-fA-F]{24}(;[ -~]*)?$`)

// addTrace adds the message's trace context to its attributes, as far as the
// user's own leave room for it, and unless the device sets it itself. It also passes on an X-Ray header.
func (c SendConfig) addTrace(p *parcel) {
	if header := p.message.Meta[traceHeader].Data; traceHeaderPattern.MatchString(header) {
		p.traceHeader = header
	}
	trace, limit := p.message.Trace(), maxMessageBytes
	if c.S3Bucket != "" && p.object == nil {
		limit = min(limit, int(c.S3Threshold))
	}
	add := func(name, text string) bool {
		_, named := c.Attributes[name]
		if _, set := p.attributes[name]; set || named || text == "" || len(p.attributes) >= maxAttributes {
			return false
		}
		if p.attributes[name] = toAttribute(devices.Text(text)); p.size() > limit {
			delete(p.attributes, name)
			return false
		}
		p.added = append(p.added, name)
		return true
	}
	_, named := c.Attributes[devices.TraceParent]
	forwarded := !named && slices.Contains(c.ForwardMeta, devices.TraceParent)
	if add(devices.TraceParent, trace.Parent) || forwarded {
		add(devices.TraceState, trace.State)
	}
}

// dropTrace takes away what addTrace added, and reports whether there was any.
func (p *parcel) dropTrace() bool {
	had := p.added != nil || p.traceHeader != ""
	for _, name := range p.added {
		delete(p.attributes, name)
	}
	p.added, p.traceHeader = nil, ""
	return had
}
