package stage

import (
	"bytes"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// maxSuffix is the most bytes that a device may add to a body, for the history to keep only those.
const maxSuffix = 8

// IsDestination reports whether the stage has a destination of that name.
func (s *Stage) IsDestination(name string) bool {
	d := s.Device(name)
	return d != nil && d.Sends
}

// recordSent adds to a step what is needed to show later what was sent. before is the message as it reached
// the device, and x may be nil. [record.AppendAttempt] decides which of the copies are stored.
func (s *Stage) recordSent(step *record.Step, before *devices.Message, x *devices.Exchange) {
	if step.Rewrote && s.sendsUpTo(step.Device) {
		step.Replaced = record.NewBodyCopy(before.Body(), before.Charset())
	}
	if x != nil && (x.Body != nil || x.Shown != nil || len(x.Fields) > 0) {
		step.Request = s.storedRequest(x, before.Body())
	}
}

// sendsUpTo reports whether the named device or an earlier one is a destination.
func (s *Stage) sendsUpTo(device string) bool {
	for i := range s.indexOf(device) + 1 {
		if s.Devices[i].Sends {
			return true
		}
	}
	return false
}

// storedRequest returns how a request differs from the message's body, with secrets masked.
func (s *Stage) storedRequest(x *devices.Exchange, body []byte) *record.Request {
	r := new(record.Request)
	sent := x.Shown
	if sent == nil {
		sent = x.Body
	}
	suffix, hasBody := bytes.CutPrefix(sent, body)
	switch {
	case sent == nil:
	case hasBody && len(body) > 0 && len(suffix) <= maxSuffix:
		r.Suffix = bytes.Clone(suffix)
	default:
		r.Body = record.NewBodyCopy(s.Redactor.Bytes(sent), "")
	}

	r.Fields = make(map[string]string, len(x.Fields))
	for name, value := range x.Fields {
		if sent == nil && r.BodyField == "" && value == string(body) {
			r.BodyField = name
		} else {
			r.Fields[name] = s.historyText(value)
		}
	}
	return r
}

// copiesSize returns the memory that the copies in the attempt's steps keep in use.
func (a *Attempt) copiesSize() (size devices.Size) {
	for i := range a.Steps {
		for _, c := range a.Steps[i].Copies() {
			if c != nil && !isSameSlice(c.Bytes, a.memory.body) {
				size += devices.Size(len(c.Bytes))
			}
		}
	}
	return size
}
