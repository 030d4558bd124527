package web

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/record"
	"github.com/sluice-engine/sluice/repository"
)

// An episode is a part of a history that is shown under one heading. Its first step dates it.
type episode struct {
	// Kind is attempt, ahead (of the queue), operator or omitted.
	Kind  string
	Steps []record.Step
	// Unfinished marks an attempt that ends on a pass only because its cancel
	// was folded into the next attempt's.
	Unfinished bool
}

func (e episode) First() record.Step { return e.Steps[0] }
func (e episode) Last() record.Step  { return e.Steps[len(e.Steps)-1] }

func timeline(history []record.Step) []episode {
	var episodes []episode
	for _, step := range history {
		kind, last := kindOf(step), len(episodes)-1
		if step.Device != "" && last >= 0 && episodes[last].Kind == kind && episodes[last].First().Attempt == step.Attempt {
			episodes[last].Steps = append(episodes[last].Steps, step)
			continue
		}
		if last >= 0 && kind == "attempt" && episodes[last].Kind == kind && episodes[last].Last().Outcome == string(devices.Passed) {
			episodes[last].Unfinished = true
		}
		episodes = append(episodes, episode{Kind: kind, Steps: []record.Step{step}})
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
	case string(repository.Shelve):
		return wording{"shelved", repository.Shelved}
	case string(repository.Purge):
		return wording{"purged", repository.Filtered}
	}
	return wording{outcome, repository.Filtered}
}
