package record

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A message's body is stored twice at most: as received, and as it is now. Most destinations are sent one of those.
// This file keeps any other body that was sent, as a [BodyCopy] in the history, and finds the body of each step again.

// A BodyCopy is a body that a history keeps.
type BodyCopy struct {
	// Bytes is the body, or its start if Size is larger.
	Bytes   []byte `json:"b,omitempty"`
	Size    int32  `json:"n"`
	Charset string `json:"cs,omitempty"`
	// Digest is set if several requests had this body. Only the latest of them has the bytes.
	Digest string `json:"sum,omitempty"`
}

// NewBodyCopy returns a copy that shares the body's memory.
func NewBodyCopy(body []byte, charset string) *BodyCopy {
	return &BodyCopy{Bytes: body, Size: int32(len(body)), Charset: charset}
}

// A Request says how what a device sent differs from the body that reached the device.
type Request struct {
	// Body is set if the device sent a body of its own.
	Body *BodyCopy `json:"body,omitempty"`
	// Suffix is what the device added to the message's body, such as a line break.
	Suffix []byte `json:"suffix,omitempty"`
	// Fields are [devices.Exchange.Fields], except the one named BodyField, whose value is the message's body.
	Fields    map[string]string `json:"fields,omitempty"`
	BodyField string            `json:"body_field,omitempty"`
}

// The values of [Step.From].
const (
	FromReceived    = "received"
	FromResumePoint = "resume_point"
)

// A BodyVersion says where a body is stored.
type BodyVersion string

// The versions.
const (
	BodyReceived BodyVersion = "received"
	BodyFinal    BodyVersion = "final"
	// BodySent is a copy in the history.
	BodySent BodyVersion = "sent"
	// BodyUnkept is stored nowhere.
	BodyUnkept BodyVersion = "unkept"
)

// A SentBody is the body that one step sent. Version is empty if the step sent none.
type SentBody struct {
	Version BodyVersion
	// Copy is set for BodySent.
	Copy *BodyCopy
}

// A Path has the facts about a message that are needed to interpret its history.
type Path struct {
	IsDestination func(device string) bool
	// RunsPreQueue is false for a part of a split. Its steps before the queue belong to the message that was split.
	RunsPreQueue bool
	// Device is where the message resumes or ended.
	Device string
}

// SentBodies returns the body that each of the steps sent.
func (p Path) SentBodies(steps []Step) []SentBody {
	t := bodyTracker{sent: make([]SentBody, len(steps))}
	for i, step := range steps {
		if step.Device == "" {
			t.followOperator(step, i == 0)
			continue
		}
		t.guessRestart(step.Device)
		isOwn := step.Attempt > 0 || p.RunsPreQueue
		switch {
		case step.Request != nil && step.Request.Body != nil:
			t.sent[i] = sentCopy(findBytes(steps, step.Request.Body))
		case !step.carriesBody(p.IsDestination):
		case !isOwn, step.Request == nil && step.Exchange != nil && step.Exchange.BodyDigest != "":
			t.sent[i].Version = BodyUnkept
		case t.changed:
			t.open = append(t.open, i)
		default:
			t.sent[i].Version = BodyReceived
		}
		if isOwn && step.Rewrote {
			t.replace(step.Replaced, true)
		}
		t.last = step
	}
	t.guessRestart(p.Device)
	for _, i := range t.open {
		t.sent[i].Version = BodyFinal
	}
	return t.sent
}

// A bodyTracker follows a message's body through its history.
type bodyTracker struct {
	sent []SentBody
	// changed says that the current body may differ from the one received. open has the steps that have sent it.
	changed bool
	open    []int
	// last is the latest step of a device.
	last Step
	// requeued is set between a requeue that does not say where it starts, and the next device.
	requeued bool
}

// replace ends the current body, which is kept in old unless that is nil.
func (t *bodyTracker) replace(old *BodyCopy, changed bool) {
	for _, i := range t.open {
		t.sent[i] = sentCopy(old)
	}
	t.open = nil
	t.changed = changed
}

// followOperator handles an operator's step or a gap.
func (t *bodyTracker) followOperator(step Step, isFirst bool) {
	switch {
	case step.Outcome == Omitted:
		t.replace(nil, true)
		t.last = Step{}
	case step.Outcome == string(Move) && isFirst:
		t.changed = true // a moved message keeps what devices in its former queue made of it
	case step.From == FromReceived:
		t.replace(step.Replaced, false)
		t.requeued = false
	case step.From == "" && step.Outcome == string(Requeue) && !step.Continues:
		t.requeued = t.last.Device != "" || !t.changed
	}
}

// guessRestart decides where a requeue started, if an earlier version recorded it. Only a
// message that goes on at the device where it had stopped has kept its body.
func (t *bodyTracker) guessRestart(device string) {
	stopped := t.last.Has(devices.Failed) || t.last.Has(devices.Cancelled)
	if t.requeued && (!stopped || t.last.Device != device) {
		t.replace(nil, false)
	}
	t.requeued = false
}

func sentCopy(c *BodyCopy) SentBody {
	if c == nil || (len(c.Bytes) == 0 && c.Size > 0) {
		return SentBody{Version: BodyUnkept}
	}
	return SentBody{Version: BodySent, Copy: c}
}

// findBytes returns c, or the later copy that has its bytes.
func findBytes(steps []Step, c *BodyCopy) *BodyCopy {
	if c.Digest == "" || len(c.Bytes) > 0 {
		return c
	}
	for _, step := range steps {
		if r := step.Request; r != nil && r.Body != nil && r.Body.Digest == c.Digest && len(r.Body.Bytes) > 0 {
			return r.Body
		}
	}
	return c
}

// untypedWithoutBody matches the requests of schema 7 that had no body: lookups, deletions from SQS and SQL statements.
var untypedWithoutBody = regexp.MustCompile(`(?i)^(GET|HEAD|DeleteMessage|select|insert|update|delete from|merge|with|call)\b`)

// carriesBody reports whether a step sent a body, or tried to.
func (s Step) carriesBody(isDestination func(string) bool) bool {
	x := s.Exchange
	switch {
	case x == nil:
		// A destination that fails without an exchange has not made a request.
		return s.Target != "" || (s.Has(devices.Passed) && isDestination(s.Device))
	case s.Kind == Untyped:
		return !untypedWithoutBody.MatchString(x.Request)
	case x.Protocol == devices.SQL:
		return s.Request != nil && s.Request.BodyField != ""
	}
	return !x.NoBody
}

// Copies returns the copies that a step has. Either may be nil.
func (s Step) Copies() [2]*BodyCopy {
	if s.Request == nil {
		return [2]*BodyCopy{s.Replaced}
	}
	return [2]*BodyCopy{s.Replaced, s.Request.Body}
}

func (s Step) hasCopy() bool { return s.Copies() != [2]*BodyCopy{} }

// WithoutCopies returns the step without the bodies that it keeps.
func (s Step) WithoutCopies() Step {
	s = s.withOwnCopies()
	s.Replaced = nil
	if s.Request != nil && s.Request.Body != nil {
		s.Request.Body = nil
	}
	return s
}

// withOwnCopies returns the step with copies that can be changed without an effect on s.
func (s Step) withOwnCopies() Step {
	if s.Replaced != nil {
		s.Replaced = new(*s.Replaced)
	}
	if s.Request != nil && s.Request.Body != nil {
		s.Request = new(*s.Request)
		s.Request.Body = new(*s.Request.Body)
	}
	return s
}

// copiesInHistory is how many copies of the largest size a history keeps. The oldest are dropped first.
const copiesInHistory = 4

// AppendAttempt is [Append] for the steps of an attempt. Of the copies of bodies, it keeps only those that
// were sent, each once, and at most limit bytes of each. It does not change the steps.
func AppendAttempt(history string, steps []Step, isDestination func(device string) bool, limit int) string {
	hasCopies := strings.Contains(history, `"replaced":`)
	for i := range steps {
		hasCopies = hasCopies || steps[i].hasCopy()
	}
	if !hasCopies || len(steps) == 0 {
		return Append(history, steps...)
	}
	all := Steps(history)
	earlier := len(all)
	for _, step := range steps {
		all = append(all, step.withOwnCopies())
	}
	dropUnsent(all, Path{IsDestination: isDestination, RunsPreQueue: true})
	limitCopies(all, limit)
	return Append(Append("", all[:earlier]...), all[earlier:]...)
}

// dropUnsent removes each replaced body that no step has sent, or that is the body as received.
func dropUnsent(steps []Step, path Path) {
	wasSent := map[*BodyCopy]bool{}
	for _, sent := range path.SentBodies(steps) {
		wasSent[sent.Copy] = true
	}
	for i := range steps {
		if !wasSent[steps[i].Replaced] {
			steps[i].Replaced = nil
		}
	}
}

// limitCopies truncates the copies, and leaves the bytes of a repeated request only in the latest step that sent them.
func limitCopies(steps []Step, limit int) {
	room := copiesInHistory * limit
	var requests []*BodyCopy
	for i := len(steps) - 1; i >= 0; i-- {
		for _, c := range steps[i].Copies() {
			if c == nil || len(c.Bytes) == 0 {
				continue
			}
			c.Bytes = c.Bytes[:min(len(c.Bytes), limit)]
			if c != steps[i].Replaced {
				shareBytes(c, requests)
				requests = append(requests, c)
			}
			if len(c.Bytes) > room {
				c.Bytes = nil
			}
			room -= len(c.Bytes)
		}
	}
}

// shareBytes removes the bytes of c if one of the later copies has the same.
func shareBytes(c *BodyCopy, later []*BodyCopy) {
	for _, other := range later {
		if other.Size == c.Size && bytes.Equal(other.Bytes, c.Bytes) {
			c.Digest = Digest(c.Bytes)
			other.Digest = c.Digest
			c.Bytes = nil
			return
		}
	}
}
