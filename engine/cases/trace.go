package cases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/redact"
)

const (
	// maxMessages and maxTotalBytes limit the messages that are made from one test's message. Without them, a loop
	// that doubles its messages would run out of memory before it reached the hop limit.
	maxMessages   = 200_000
	maxTotalBytes = 16 * stage.DefaultMaxBody
	// maxSteps is the most lines of history that a failure shows.
	maxSteps = 60
)

// A trace is everything that happened to a test's message, its parts and its copies.
type trace struct {
	// end is the result that counts as the outcome: see [Expect.Outcome].
	end    rehearsal.Result
	fields map[string]string
	route  []string
	// sent and opaque name devices as [suite.shortName] does.
	sent   map[string][]rehearsal.Sent
	opaque []string
	steps  []string
	// truncated is set if a limit stopped the trace.
	truncated bool
	// restricted is set once a message may contain a real secret in a form that masking misses.
	restricted bool
	secrets    *redact.Redactor
}

// follow takes a test's message through every queue that it is handed over to, breadth first.
func (s *suite) follow(ctx context.Context, test Test) *trace {
	tr := &trace{sent: map[string][]rehearsal.Sent{}, secrets: s.secrets}
	replies := map[string]Replies{}
	for device, list := range test.Replies {
		replies[s.shortName(device)] = list
	}
	m := devices.NewMessage(test.Input.bytes())
	m.Key = test.Input.Key
	m.Meta = metadata(test.Input.Meta)
	if test.Input.isTyped && isTypedHL7(m.Body()) && m.Charset() == "" {
		s.encodeAsSender(m, test.Queue == "")
	}
	waiting := []followed{{Successor: stage.Successor{To: s.fullName(test.Queue), Message: m}}}
	messages := 1
	var totalBytes devices.Size
	for len(waiting) > 0 {
		next := waiting[0]
		waiting = waiting[1:]
		channel, queue, _ := strings.Cut(next.To, "/")
		result := s.channels[channel].Run(ctx, rehearsal.Input{
			Queue: queue, Message: next.Message, Hops: next.Hops,
			Reply: func(device string, call int, _ devices.Sending) devices.StandIn {
				device = s.shortName(channel + "/" + device)
				return replies[device].standIn(len(tr.sent[device]) + call)
			},
		})
		s.addResult(tr, channel, result)
		for _, successor := range result.Successors {
			messages++
			totalBytes += devices.Size(len(successor.Message.Body()))
		}
		tr.truncated = messages > maxMessages || totalBytes > maxTotalBytes
		if tr.truncated {
			break
		}
		waiting = append(waiting, next.successors(result)...)
	}
	return tr
}

// standIn returns the answer to a device's nth call.
func (r Replies) standIn(n int) devices.StandIn {
	if len(r) == 0 {
		return devices.StandIn{}
	}
	reply := r[min(n, len(r))-1]
	return devices.StandIn{Status: reply.Status, Body: reply.bytes(), Headers: reply.Headers, Outage: reply.Outage, Refusal: reply.Refusal}
}

// addResult adds the result of one stage to the trace.
func (s *suite) addResult(tr *trace, channel string, result rehearsal.Result) {
	queue := channel + "/" + result.Queue
	tr.route = appendNew(tr.route, queue)
	if tr.fields == nil && !result.Replaced && queue == tr.route[0] {
		tr.fields = result.Fields
	}
	for _, sent := range result.Sent {
		device := s.shortName(channel + "/" + sent.Device)
		tr.sent[device] = append(tr.sent[device], sent)
	}
	for _, device := range result.Opaque {
		tr.opaque = appendNew(tr.opaque, s.shortName(channel+"/"+device))
	}
	handedOver := result.State == record.Processed && len(result.Successors) > 0
	if !handedOver && severity(result.State) > severity(tr.end.State) {
		tr.end = result
	}

	restricted := result.Restricted && s.realSecrets
	tr.restricted = tr.restricted || restricted
	if restricted {
		tr.addStep("in %s: %s", queue, result.State)
	} else {
		tr.addStep("in %s: %s", queue, withReason(string(result.State), result.Reason))
	}
	for _, step := range result.Steps {
		if restricted {
			step = step.WithoutRestrictedText()
		}
		tr.addStep("  %s: %s", step.Device, withReason(step.Outcome, step.Reason))
		if x := step.Exchange; x != nil {
			tr.addStep("    %s", withReason(x.Request, x.Status))
		}
		for _, line := range step.Log {
			tr.addStep("    %s: %s", line.Level, line.Text)
		}
	}
}

func (tr *trace) addStep(format string, args ...any) {
	if len(tr.steps) < maxSteps {
		tr.steps = append(tr.steps, printable(tr.secrets.String(fmt.Sprintf(format, args...))))
	} else if len(tr.steps) == maxSteps {
		tr.steps = append(tr.steps, "…")
	}
}

// severity ranks states from the best to the worst. It is -1 for no state.
func severity(state record.State) int {
	return slices.Index([]record.State{record.Processed, record.Filtered, record.Delayed, record.Queued, record.Errored}, state)
}

func withReason(what, reason string) string {
	if reason == "" {
		return what
	}
	return what + " (" + reason + ")"
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
