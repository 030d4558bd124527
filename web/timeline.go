package web

import (
	"net/http"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// maxSent is how much of a body is shown at a step that sent it.
const maxSent = 2 << 10

// A leg is one message's part of a timeline.
type leg struct {
	*engine.Message
	QueuePath string
	Timeline  []episode
	// Asked marks a message that the reader looked for, and Indent is its depth in the outline of its trace.
	Asked  bool
	Indent string
}

// An event is a step of a history with, if it sent something, the body that reached its device.
type event struct {
	record.Step
	Message int64
	// Sent is nil for a viewer, and for a step that sent nothing.
	Sent *bodyPane
}

func (s *Server) newLeg(r *http.Request, m *engine.Message) (leg, error) {
	l := leg{Message: m, QueuePath: queuePath(m.Channel, m.Queue)}
	panes := map[engine.Version]*bodyPane{}
	if caller(r).Role >= operator {
		panes[engine.Unkept] = &bodyPane{Version: engine.Unkept}
		for _, version := range []engine.Version{engine.Received, engine.Final} {
			if slices.Contains(m.Reached, version) {
				pane, err := s.pane(r, m, version, asFormatted, maxSent)
				if err != nil {
					return l, err
				}
				panes[version] = &pane
			}
		}
	}
	events := make([]event, len(m.History))
	drawn := map[engine.Version]bool{}
	for i, step := range slices.Backward(m.History) {
		version := m.Reached[i]
		events[i] = event{step, m.ID, panes[version]}
		// Many tries send the same body, so only the last has its text.
		if pane := panes[version]; drawn[version] && pane != nil {
			events[i].Sent = new(*pane)
			events[i].Sent.Spans = nil
		}
		drawn[version] = true
	}
	l.Timeline = timeline(events)
	return l, nil
}

// An episode is a part of a history that is shown under one heading. Its first step dates it.
type episode struct {
	// Kind is attempt, ahead (of the queue), operator or omitted.
	Kind  string
	Steps []event
	// Unfinished marks an attempt that ends on a pass only because its cancel
	// was folded into the next attempt's.
	Unfinished bool
}

func (e episode) First() event { return e.Steps[0] }
func (e episode) Last() event  { return e.Steps[len(e.Steps)-1] }

func timeline(history []event) []episode {
	var episodes []episode
	for _, step := range history {
		kind, last := kindOf(step.Step), len(episodes)-1
		if step.Device != "" && last >= 0 && episodes[last].Kind == kind && episodes[last].First().Attempt == step.Attempt {
			episodes[last].Steps = append(episodes[last].Steps, step)
			continue
		}
		if last >= 0 && kind == "attempt" && episodes[last].Kind == kind && episodes[last].Last().Outcome == string(devices.Passed) {
			episodes[last].Unfinished = true
		}
		episodes = append(episodes, episode{Kind: kind, Steps: []event{step}})
	}
	return episodes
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

// A wording is how the console shows an outcome or an action.
type wording struct {
	Word string
	// Tone is the state whose colour it takes.
	Tone repository.State
}

func wordOutcome(outcome string) wording {
	switch outcome {
	case string(devices.Passed):
		return wording{"passed", repository.Processed}
	case string(devices.Filtered):
		return wording{"filtered", repository.Filtered}
	case string(devices.Cancelled):
		return wording{"cancelled", repository.Queued}
	case string(devices.Failed):
		return wording{"failed", repository.Errored}
	case string(devices.Delayed):
		return wording{"delayed", repository.Delayed}
	case string(repository.Requeue):
		return wording{"requeued", repository.Queued}
	case engine.Retried:
		return wording{"retried", repository.Queued}
	case engine.Errored:
		return wording{"errored", repository.Errored}
	case string(repository.Shelve):
		return wording{"shelved", repository.Shelved}
	case string(repository.Copy):
		return wording{"copied", repository.Queued}
	case string(repository.Move):
		return wording{"moved", repository.Queued}
	case string(repository.Purge):
		return wording{"purged", repository.Filtered}
	}
	return wording{outcome, repository.Filtered}
}
