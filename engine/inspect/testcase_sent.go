package inspect

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/cases"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

// maxExpectedBytes limits the total size of the bodies that a saved test expects, so that the file stays below its limit.
const maxExpectedBytes = int(maxTestFile / 4)

// varyingValue matches what has another value in a test than on a server.
var varyingValue = regexp.MustCompile(`\$(id|attempt|idempotency_key)\b|[^\w."$]now\b|\bDate\b|Math\.random`)

// A sentExpectation collects what a message and its descendants sent, as a test expects it.
type sentExpectation struct {
	in    *Inspector
	saved *TestCase
	calls map[string][]cases.Sent
	// unknown has the devices whose calls the histories do not show.
	unknown map[string]bool
	// room is how many more bytes of bodies fit in the test.
	room int
}

// expectSent returns the calls of each destination. It is nil if the number of calls cannot be known.
func (in *Inspector) expectSent(ctx context.Context, c *TestCase, hops []*Message, complete bool) (map[string][]cases.Sent, error) {
	if !complete {
		return nil, nil
	}
	e := sentExpectation{in: in, saved: c, calls: map[string][]cases.Sent{}, unknown: map[string]bool{}, room: maxExpectedBytes}
	running := in.snapshot()
	for _, hop := range hops {
		if q := running.Queues[hop.QueueID]; q != nil {
			if err := e.addMessage(ctx, hop, q); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.unknown)) {
		c.note("The history does not show all that %s was sent, so the test does not check it.", name)
		delete(e.calls, name)
	}
	return e.calls, nil
}

// addMessage adds the calls of the destinations in a message's stage.
func (e *sentExpectation) addMessage(ctx context.Context, m *Message, q *engine.Queue) error {
	isGap := func(s record.Step) bool { return s.Outcome == record.Omitted }
	endedEarly := m.State.Waits() || m.Device == m.Queue || endedByOperator(m)
	lacksSteps := len(m.History) == 0 || m.Erased || slices.ContainsFunc(m.History, isGap)
	for _, d := range q.Channel.OpenDevices {
		if _, rehearses := d.Config.(devices.Rehearser); !rehearses || !q.Stage.IsDestination(d.Name) {
			continue
		}
		name := e.saved.deviceName(q.Channel, d.Name)
		attempts := lastAttempts(m, d.Name)
		switch {
		case lacksSteps, endedEarly && (attempts == nil || !m.History[attempts[len(attempts)-1]].Has(devices.Passed)):
			e.unknown[name] = true
		case attempts == nil && e.calls[name] == nil:
			e.calls[name] = []cases.Sent{}
		case attempts != nil:
			if err := e.addCall(ctx, m, d, attempts); err != nil {
				return err
			}
		}
	}
	return nil
}

// addCall adds the request of a device's attempts, which are indexes of the history.
func (e *sentExpectation) addCall(ctx context.Context, m *Message, d *engine.Device, attempts []int) error {
	name := e.saved.deviceName(d.Channel, d.Name)
	last := attempts[len(attempts)-1]
	step := m.History[last]
	passed := step.Has(devices.Passed)
	isDeletion := step.Exchange != nil && step.Exchange.NoBody && step.Exchange.Protocol != devices.HTTP
	if isDeletion || (!passed && step.Exchange == nil) {
		e.unknown[name] = true
		return nil
	}

	call := cases.Sent{Target: expectedTarget(d, step), Headers: expectedFields(step), Repeats: len(attempts) > 1 || !passed}
	body, err := e.body(ctx, m, d, last)
	if err != nil {
		return err
	}
	switch {
	case body == nil:
	case step.Request != nil && step.Request.BodyField != "":
		call.Headers[step.Request.BodyField] = string(body)
	default:
		call.Content = cases.ContentOf(body)
	}
	e.calls[name] = append(e.calls[name], call)

	if x := step.Exchange; x != nil && x.Protocol == devices.SQL && (step.Rewrote || strings.HasPrefix(x.Status, "SELECT")) {
		e.saved.note("The history lacks the rows that %s returned. If later devices use them, add them under replies.", name)
	}
	if varyingValue.MatchString(d.Channel.MaskedText) {
		e.saved.note("The channel %s may use the time, an id or the attempt, which differ in a test. Remove such values under sent.", d.Channel.Name)
	}
	return nil
}

// body returns the body that a step sent, with secrets masked. It is nil if there is none that a test can expect.
func (e *sentExpectation) body(ctx context.Context, m *Message, d *engine.Device, step int) ([]byte, error) {
	if m.Sent[step].Version == "" {
		return nil, nil
	}
	leaveOut := func(why string) ([]byte, error) {
		e.saved.note("The test does not check the body that %s sent, because it %s.", d.Name, why)
		return nil, nil
	}
	if m.History[step].Restricted {
		return leaveOut("may hold a secret")
	}
	if int(m.Sent[step].Size) > e.room {
		return leaveOut("is too large for this file")
	}
	content, err := e.in.SentContent(ctx, m, step, 0)
	switch {
	case errors.Is(err, errs.ErrForbidden):
		return leaveOut("may hold a secret")
	case errors.Is(err, errs.ErrErased), err == nil && content.IsCut():
		return leaveOut("was not kept whole")
	case err != nil:
		return nil, err
	}
	e.room -= len(content.Bytes)
	return append([]byte{}, d.Channel.Redactor.Bytes(content.Bytes)...), nil
}

// expectedFields returns the fields of a request that the history has whole.
func expectedFields(step record.Step) map[string]string {
	fields := map[string]string{}
	if step.Request == nil || step.Restricted {
		return fields
	}
	for name, value := range step.Request.Fields {
		if !strings.HasSuffix(value, "…") && !strings.ContainsRune(value, utf8.RuneError) {
			fields[name] = value
		}
	}
	return fields
}

// expectedTarget returns the end of an HTTP request's URL, from the first part that depends on the message.
// What comes before that may be different in a test. It is empty if the URL is constant.
func expectedTarget(d *engine.Device, step record.Step) string {
	describer, describes := d.Config.(devices.Describer)
	if !describes || step.Exchange == nil || step.Exchange.Protocol != devices.HTTP || step.Restricted {
		return ""
	}
	constant, _, varies := strings.Cut(d.Channel.Redactor.String(describer.Describe()), "{{")
	end, found := strings.CutPrefix(step.Exchange.Request, constant[:max(0, strings.LastIndexAny(constant, "/?&"))])
	if !varies || !found || strings.HasSuffix(end, "…") || strings.Contains(end, redact.Mask) {
		return ""
	}
	return cases.AnyStart + end
}
