package web

import (
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/preview"
)

// maxSent is how much of a body is shown at a step that sent it.
const maxSent = 2 << 10

// A hop is one message's part of a trace's timeline.
type hop struct {
	*inspect.Message
	QueuePath string
	Timeline  []stepGroup
	// Matched marks a message that the reader searched for. Indent shows its depth in the trace's outline.
	Matched bool
	Indent  string
}

// A timelineStep is a step of a history, with the body that it sent.
type timelineStep struct {
	record.Step
	Message int64
	// Index is the step's position in the history.
	Index int
	// Sent is nil for a viewer, and for a step that sent no body.
	Sent *bodyPane
	// Built says that the device made the body that it sent.
	Built bool
}

func (s messageServer) newHop(r *http.Request, m *inspect.Message) (hop, error) {
	h := hop{Message: m, QueuePath: queuePath(m.Channel, m.Queue)}
	steps := make([]timelineStep, len(m.History))
	// Many attempts send the same body, so only the last one shows its text.
	shown := map[inspect.SentBody]bodyPane{}
	for i, step := range slices.Backward(m.History) {
		sent := m.Sent[i]
		steps[i] = timelineStep{Step: step, Message: m.ID, Index: i, Built: sent.Built}
		if sent.Version == "" || auth.CallerOf(r).Role < auth.Operator {
			continue
		}
		pane, isRepeat := shown[sent]
		if isRepeat {
			pane.Spans = nil
		} else {
			var err error
			pane, err = s.sentPane(r, m, i)
			if err != nil {
				return h, err
			}
			shown[sent] = pane
		}
		steps[i].Sent = &pane
	}
	h.Timeline = timeline(steps)
	return h, nil
}

// sentPane formats the start of the body that a step sent.
func (s messageServer) sentPane(r *http.Request, m *inspect.Message, step int) (bodyPane, error) {
	sent := m.Sent[step]
	pane := bodyPane{Version: sent.Version, Size: sent.Size, Cut: sent.Cut, Erased: m.Erased}
	if sent.Version == inspect.Unkept {
		return pane, nil
	}
	content, err := s.as(r.Context()).SentContent(r.Context(), m, step, maxSent+1)
	return pane.filled(content, err, preview.AsFormatted, maxSent)
}

// A stepGroup is a part of a history that is shown under one heading, with the time of its first step.
type stepGroup struct {
	// Kind is "attempt", "ahead" (the steps before the queue), "operator" or "omitted".
	Kind  string
	Steps []timelineStep
	// Unfinished marks an attempt whose last step passed only because its cancelled step was merged into the next
	// attempt's.
	Unfinished bool
}

func (e stepGroup) First() timelineStep { return e.Steps[0] }
func (e stepGroup) Last() timelineStep  { return e.Steps[len(e.Steps)-1] }

func timeline(history []timelineStep) []stepGroup {
	var groups []stepGroup
	for _, step := range history {
		kind := kindOf(step.Step)
		last := len(groups) - 1
		if step.Device != "" && last >= 0 && groups[last].Kind == kind && groups[last].First().Attempt == step.Attempt {
			groups[last].Steps = append(groups[last].Steps, step)
			continue
		}
		if last >= 0 && kind == "attempt" && groups[last].Kind == kind && groups[last].Last().Outcome == string(devices.Passed) {
			groups[last].Unfinished = true
		}
		groups = append(groups, stepGroup{Kind: kind, Steps: []timelineStep{step}})
	}
	return groups
}

func kindOf(step record.Step) string {
	switch {
	case step.Outcome == record.Omitted:
		return "omitted"
	case step.By != "":
		return "operator"
	case step.Attempt == 0:
		return "ahead"
	}
	return "attempt"
}

// An outcomeLabel is how the console shows an outcome or an action.
type outcomeLabel struct {
	Text string
	// Tone is the state whose colour it takes.
	Tone record.State
}

// Label tells a doubtful failure from the cancel that it is stored as.
func (s timelineStep) Label() outcomeLabel {
	if s.Doubtful {
		return outcomeLabel{"doubtful", record.Queued}
	}
	return labelOutcome(s.Outcome)
}

func labelOutcome(outcome string) outcomeLabel {
	switch outcome {
	case string(devices.Passed):
		return outcomeLabel{"passed", record.Processed}
	case string(devices.Filtered):
		return outcomeLabel{"filtered", record.Filtered}
	case string(devices.Cancelled):
		return outcomeLabel{"cancelled", record.Queued}
	case string(devices.Failed):
		return outcomeLabel{"failed", record.Errored}
	case string(devices.Delayed):
		return outcomeLabel{"delayed", record.Delayed}
	case string(record.Requeue):
		return outcomeLabel{"requeued", record.Queued}
	case record.RetriedNow:
		return outcomeLabel{"retried", record.Queued}
	case record.ErroredNow:
		return outcomeLabel{"errored", record.Errored}
	case string(record.Shelve):
		return outcomeLabel{"shelved", record.Shelved}
	case record.Replaced:
		return outcomeLabel{"replaced", record.Shelved}
	case string(record.Copy):
		return outcomeLabel{"copied", record.Queued}
	case string(record.Move):
		return outcomeLabel{"moved", record.Queued}
	case record.ContentErased:
		return outcomeLabel{"erased", record.Filtered}
	case string(record.Purge):
		return outcomeLabel{"purged", record.Filtered}
	}
	return outcomeLabel{outcome, record.Filtered}
}
