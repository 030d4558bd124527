package cases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/rehearsal"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/redact"
	"github.com/sluice-engine/sluice/repository"
)

const (
	// maxStages and maxCarried bound the messages, and their bytes, that descend from one
	// test's. A loop that doubles its messages outgrows any machine within the hop limit.
	maxStages  = 200_000
	maxCarried = 16 * stage.DefaultMaxBody
	// maxSteps is the most lines of history that a failure shows.
	maxSteps = 60
)

// A journey is all that became of a test's message, its parts and its copies.
type journey struct {
	// end is the result that speaks for all: see [Expect.Outcome].
	end    rehearsal.Result
	fields map[string]string
	route  []string
	// sent and opaque name devices as [suite.short] does.
	sent   map[string][]rehearsal.Sent
	opaque []string
	steps  []string
	// endless is set if the journey was cut short.
	endless bool
	// hidden is set once a message may hold a real secret in a form that masking misses.
	hidden  bool
	secrets *redact.Redactor
}

// follow takes a test's message through every queue that it is handed to, the nearest first.
func (s *suite) follow(ctx context.Context, test Test) *journey {
	j := &journey{sent: map[string][]rehearsal.Sent{}, secrets: s.secrets}
	replies := map[string]Replies{}
	for device, list := range test.Replies {
		replies[s.short(device)] = list
	}
	m := devices.NewMessage(test.Input.bytes())
	m.Key, m.Meta = test.Input.Key, metadata(test.Input.Meta)
	waiting := []stage.Successor{{To: s.long(test.Queue), Message: m}}
	for stages, carried := 1, devices.Size(0); len(waiting) > 0; waiting = waiting[1:] {
		next := waiting[0]
		channel, queue, _ := strings.Cut(next.To, "/")
		result := s.channels[channel].Run(ctx, rehearsal.Input{
			Queue: queue, Message: next.Message, Hops: next.Hops,
			Reply: func(device string, try int, _ devices.Sending) devices.StandIn {
				device = s.short(channel + "/" + device)
				return replies[device].standIn(len(j.sent[device]) + try)
			},
		})
		s.note(j, channel, result)
		for _, successor := range result.Successors {
			stages, carried = stages+1, carried+devices.Size(len(successor.Message.Body()))
		}
		if j.endless = stages > maxStages || carried > maxCarried; j.endless {
			break
		}
		waiting = append(waiting, result.Successors...)
	}
	return j
}

// standIn returns the answer to a device's nth call.
func (r Replies) standIn(n int) devices.StandIn {
	if len(r) == 0 {
		return devices.StandIn{}
	}
	reply := r[min(n, len(r))-1]
	return devices.StandIn{Status: reply.Status, Body: reply.bytes(), Headers: reply.Headers, Outage: reply.Outage, Refusal: reply.Refusal}
}

func (s *suite) note(j *journey, channel string, result rehearsal.Result) {
	queue := channel + "/" + result.Queue
	j.route = appendNew(j.route, queue)
	if j.fields == nil && !result.Replaced && queue == j.route[0] {
		j.fields = result.Fields
	}
	for _, sent := range result.Sent {
		device := s.short(channel + "/" + sent.Device)
		j.sent[device] = append(j.sent[device], sent)
	}
	for _, device := range result.Opaque {
		j.opaque = appendNew(j.opaque, s.short(channel+"/"+device))
	}
	handedOver := result.State == repository.Processed && len(result.Successors) > 0
	if !handedOver && gravity(result.State) > gravity(j.end.State) {
		j.end = result
	}

	hidden := result.Restricted && s.realSecrets
	j.hidden = j.hidden || hidden
	if hidden {
		j.tell("in %s: %s", queue, result.State)
	} else {
		j.tell("in %s: %s", queue, withReason(string(result.State), result.Reason))
	}
	for _, step := range result.Steps {
		if hidden {
			step = step.ForOperators()
		}
		j.tell("  %s: %s", step.Device, withReason(step.Outcome, step.Reason))
		if x := step.Exchange; x != nil {
			j.tell("    %s", withReason(x.Request, x.Status))
		}
		for _, line := range step.Log {
			j.tell("    %s: %s", line.Level, line.Text)
		}
	}
}

func (j *journey) tell(format string, args ...any) {
	if len(j.steps) < maxSteps {
		j.steps = append(j.steps, visible(j.secrets.String(fmt.Sprintf(format, args...))))
	} else if len(j.steps) == maxSteps {
		j.steps = append(j.steps, "…")
	}
}

func gravity(state repository.State) int {
	return slices.Index([]repository.State{repository.Processed, repository.Filtered, repository.Delayed, repository.Queued, repository.Errored}, state)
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
