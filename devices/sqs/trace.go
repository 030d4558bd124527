package sqs

import (
	"slices"

	"github.com/sluice-engine/sluice/devices"
)

// addTrace adds the message's trace context to its attributes, as far as the
// user's own leave room for it, and unless the device sets it itself.
func (c SendConfig) addTrace(p *parcel) {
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
	added := p.added
	for _, name := range added {
		delete(p.attributes, name)
	}
	p.added = nil
	return added != nil
}
