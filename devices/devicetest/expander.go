package devicetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

// CheckExpander is [CheckProcessor] for a kind of expander. In addition, the
// expander must emit only new messages, each once. After a refusal it must stop
// emitting and must not pass.
func CheckExpander(t testing.TB, kind devices.Kind, settings string) {
	t.Helper()
	check(t, kind, settings, expanderFaults)
}

// Expand opens an expander of the kind, expands m, and returns all that was
// emitted.
func Expand(t testing.TB, kind devices.Kind, settings string, m *devices.Message) ([]*devices.Message, devices.Result) {
	t.Helper()
	var s sink
	result := open[devices.Expander](t, kind, settings, "an expander").Expand(t.Context(), m, s.emit)
	return s.messages, result
}

// A sink is a fake for the queue after an expander.
type sink struct {
	// refusal, if set, is the verdict on every message.
	refusal  error
	calls    int
	messages []*devices.Message
}

func (s *sink) emit(_ context.Context, messages ...*devices.Message) []devices.Verdict {
	if len(messages) > 0 {
		s.calls++
	}
	s.messages = append(s.messages, messages...)
	return slices.Repeat([]devices.Verdict{{Err: s.refusal}}, len(messages))
}

func expanderFaults(ctx context.Context, device any) error {
	e, ok := device.(devices.Expander)
	if !ok {
		return errors.New("it is not an expander")
	}
	accepted := exercise(ctx, func(ctx context.Context, m *devices.Message) error {
		var s sink
		fault := resultFault(e.Expand(ctx, m, s.emit))
		seen := map[*devices.Message]bool{nil: true, m: true}
		for _, child := range s.messages {
			if seen[child] {
				return errors.Join(fault, errors.New("it emitted a message that is not new: use NewMessage for each"))
			}
			seen[child] = true
		}
		return fault
	})
	refused := exercise(ctx, func(ctx context.Context, m *devices.Message) error {
		s := sink{refusal: errors.New("there is no room")}
		result := e.Expand(ctx, m, s.emit)
		switch {
		case s.calls > 1:
			return errors.New("it continued to emit after a refusal")
		case s.calls == 1 && result.Outcome == devices.Passed:
			return errors.New("it passed after a refusal")
		default:
			return resultFault(result)
		}
	})
	return errors.Join(accepted, refused)
}
