package devices

import "strings"

// The names of a [TraceContext]'s two parts, in headers, attributes and
// metadata.
const (
	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

const (
	// parentLength is the length of a version 00 traceparent: 2, 32, 16 and 2 hex
	// digits, with hyphens between them.
	parentLength = 55
	// maxState is the length of a tracestate that the standard asks systems to
	// pass on.
	maxState = 512
)

// A TraceContext is a W3C traceparent and its tracestate. Either may be empty.
type TraceContext struct{ Parent, State string }

// TraceInHeader reads a request's trace context, given its header's Values method.
func TraceInHeader(values func(name string) []string) TraceContext {
	return TraceContext{strings.Join(values(TraceParent), ","), strings.Join(values(TraceState), ",")}
}

// TraceInMeta reads the trace context from metadata.
func TraceInMeta(meta Metadata) TraceContext {
	return TraceContext{meta[TraceParent].Data, meta[TraceState].Data}
}

// JoinTrace makes a new message part of its sender's trace. It does nothing if
// c is not valid. It stores c in the metadata, but does not replace existing
// entries.
func (m *Message) JoinTrace(c TraceContext) {
	c, valid := c.checked()
	if !valid {
		return
	}
	m.TraceID = c.Parent[3:35]
	if _, has := m.Meta[TraceParent]; has {
		return
	}
	m.SetMeta(TraceParent, Text(c.Parent))
	if _, has := m.Meta[TraceState]; !has && c.State != "" {
		m.SetMeta(TraceState, Text(c.State))
	}
}

// Trace returns the trace context to send with the message: the one in its
// metadata, or else one that is made from its trace id. Sluice records no
// spans, so the sender's span stays the parent. The result is empty if the
// message has no trace id.
func (m *Message) Trace() TraceContext {
	if c, valid := TraceInMeta(m.Meta).checked(); valid {
		return c
	}
	if len(m.TraceID) != 32 {
		return TraceContext{}
	}
	// Set the flag "sampled". Without it, a destination that follows its caller's
	// sampling decision would record nothing.
	c, _ := TraceContext{Parent: "00-" + m.TraceID + "-" + m.TraceID[17:] + "1-01"}.checked()
	return c
}

// checked returns the context in version 00. It returns false if the
// traceparent is not valid.
func (c TraceContext) checked() (TraceContext, bool) {
	p := strings.Trim(c.Parent, " \t")
	if len(p) < parentLength || p[2] != '-' || p[35] != '-' || p[52] != '-' {
		return TraceContext{}, false
	}
	version := p[:2]
	trace := p[3:35]
	span := p[36:52]
	flags := p[53:55]
	more := p[55:]
	if !isHex(version) || version == "ff" {
		return TraceContext{}, false
	}
	if !isID(trace) || !isID(span) || !isHex(flags) {
		return TraceContext{}, false
	}
	// Only a later version may have more fields, after a hyphen.
	if more != "" && (version == "00" || more[0] != '-') {
		return TraceContext{}, false
	}
	if version != "00" {
		p = "00" + p[2:parentLength]
	}
	return TraceContext{p, checkedState(c.State)}, true
}

// checkedState returns the first entries of a tracestate that fit in maxState.
// It returns "" if one is malformed.
func checkedState(state string) string {
	if len(state) > maxState {
		state = state[:max(0, strings.LastIndexByte(state[:maxState+1], ','))]
	}
	var entries []string
	for entry := range strings.SplitSeq(state, ",") {
		entry = strings.Trim(entry, " \t")
		if entry == "" {
			continue
		}
		key, value, _ := strings.Cut(entry, "=")
		if key == "" || value == "" || strings.ContainsFunc(entry, func(r rune) bool { return r < ' ' || r > '~' }) {
			return ""
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, ",")
}

func isHex(s string) bool { return strings.TrimLeft(s, "0123456789abcdef") == "" }

func isID(s string) bool { return isHex(s) && strings.TrimLeft(s, "0") != "" }
