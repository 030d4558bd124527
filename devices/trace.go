package devices

import "strings"

// The names under which a [TraceContext] travels: as headers, as attributes and as metadata.
const (
	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

const (
	// parentLength is that of version 00: 2, 32, 16 and 2 hex digits, with hyphens between them.
	parentLength = 55
	// maxState is as much of a tracestate as the standard asks to be carried.
	maxState = 512
)

// A TraceContext is a W3C traceparent and its tracestate. Either may be empty.
type TraceContext struct{ Parent, State string }

// TraceInHeader reads a request's trace context, given its header's Values method.
func TraceInHeader(values func(name string) []string) TraceContext {
	return TraceContext{strings.Join(values(TraceParent), ","), strings.Join(values(TraceState), ",")}
}

// TraceInMeta reads the trace context that metadata holds.
func TraceInMeta(meta Metadata) TraceContext {
	return TraceContext{meta[TraceParent].Data, meta[TraceState].Data}
}

// JoinTrace makes a new message part of its sender's trace, unless c is not
// valid. It keeps c in the metadata, but replaces no entry that is there.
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
// metadata, or else one of its own trace id. Sluice records no spans, so it
// passes on the sender's as the parent. It is empty if the message has no trace id.
func (m *Message) Trace() TraceContext {
	if c, valid := TraceInMeta(m.Meta).checked(); valid {
		return c
	}
	if len(m.TraceID) != 32 {
		return TraceContext{}
	}
	// A destination that follows its caller's choice would record nothing without the flag "sampled".
	c, _ := TraceContext{Parent: "00-" + m.TraceID + "-" + m.TraceID[17:] + "1-01"}.checked()
	return c
}

// checked returns the context in version 00, or nothing if its parent is not valid.
func (c TraceContext) checked() (TraceContext, bool) {
	p := strings.Trim(c.Parent, " \t")
	if len(p) < parentLength || p[2] != '-' || p[35] != '-' || p[52] != '-' {
		return TraceContext{}, false
	}
	version, trace, span, flags, more := p[:2], p[3:35], p[36:52], p[53:55], p[55:]
	if !isHex(version) || version == "ff" || !isID(trace) || !isID(span) || !isHex(flags) || more != "" && (version == "00" || more[0] != '-') {
		return TraceContext{}, false
	}
	if version != "00" {
		p = "00" + p[2:parentLength]
	}
	return TraceContext{p, checkedState(c.State)}, true
}

// checkedState returns as many of a tracestate's first entries as fit, or nothing if one is malformed.
func checkedState(state string) string {
	if len(state) > maxState {
		state = state[:max(0, strings.LastIndexByte(state[:maxState+1], ','))]
	}
	var entries []string
	for entry := range strings.SplitSeq(state, ",") {
		if entry = strings.Trim(entry, " \t"); entry == "" {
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
