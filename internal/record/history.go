package record

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// A history with more than maxSteps keeps its first headSteps and its latest steps.
const (
	maxSteps  = 200
	headSteps = 50
)

// Append returns the history with the steps added, one line of JSON each.
//
// An outage is retried without limit, so a history must not grow with it. A
// cancel replaces the cancel before it at the same device, and the middle of
// a very long history is left out.
func Append(history string, steps ...Step) string {
	if history != "" && len(steps) > 0 {
		history, steps = foldRepeatedCancel(history, steps)
		if strings.Count(history, "\n")+len(steps) > maxSteps {
			steps = shorten(append(Steps(history), steps...))
			history = ""
		}
	}
	var out strings.Builder
	out.WriteString(history)
	var line [256]byte
	for i := range steps {
		if steps[i].isPlain() {
			out.Write(appendPlain(line[:0], &steps[i]))
		} else {
			_ = newEncoder(&out).Encode(&steps[i]) // a Step always encodes, and a Builder never fails
		}
	}
	return out.String()
}

// newEncoder leaves <, > and & as they are, since the text never goes into HTML unescaped.
func newEncoder(out *strings.Builder) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// foldRepeatedCancel removes the last step of the history if the first new step repeats it, and counts it there.
func foldRepeatedCancel(history string, steps []Step) (string, []Step) {
	if !steps[0].Has(devices.Cancelled) {
		return history, steps
	}
	start := strings.LastIndexByte(history[:len(history)-1], '\n') + 1
	last := Steps(history[start:])[0]
	if !last.Has(devices.Cancelled) || last.Device != steps[0].Device {
		return history, steps
	}
	steps = slices.Clone(steps)
	steps[0].Repeats = last.Repeats + 1
	steps[0].Since = last.Since
	if last.Since == 0 {
		steps[0].Since = last.At
	}
	return history[:start], steps
}

// shorten replaces the middle of a history with a gap, so that maxSteps are left.
func shorten(steps []Step) []Step {
	tailSteps := maxSteps - headSteps - 1
	middle := steps[headSteps : len(steps)-tailSteps]
	gap := Step{Kind: Gap, Outcome: Omitted, At: middle[0].At}
	for _, s := range middle {
		gap.Repeats += s.Repeats
		if s.Outcome != Omitted {
			gap.Repeats++
		}
	}
	return slices.Replace(steps, headSteps, headSteps+len(middle), gap)
}

// Steps reads a history. A line that cannot be read becomes a gap.
func Steps(history string) []Step {
	var steps []Step
	for line := range strings.Lines(history) {
		var s Step
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			s = Step{Kind: Gap, Outcome: Omitted, Reason: "this entry cannot be read: " + err.Error()}
		}
		steps = append(steps, s)
	}
	return steps
}

// HasUntyped reports whether schema 7 stored any of the steps.
func HasUntyped(steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return s.Kind == Untyped })
}
