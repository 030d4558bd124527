package stage

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

// truncate returns at most limit bytes of the text, and reports whether it removed any.
func truncate(text string, limit int) (string, bool) {
	if len(text) <= limit {
		return text, false
	}
	return strings.ToValidUTF8(text[:limit], ""), true
}

func (a *Attempt) lastStep() *record.Step { return &a.Steps[len(a.Steps)-1] }

// The limits of one step: the length of each text, and the number of log lines.
const (
	maxTextBytes = 2 << 10
	maxLogLines  = 50
)

// callStep returns the step for one call of a device.
func (s *Stage) callStep(attempt *Attempt, d *Device, result devices.Result, notes devices.Notes, began, now time.Time) record.Step {
	step := record.Step{
		Kind: record.Call, Attempt: int32(attempt.Message.Attempt), Device: d.Name, Outcome: string(result.Outcome),
		At: record.At(began), Took: now.Sub(began).Microseconds(),
	}
	if result.Outcome != devices.Passed {
		step.Reason = s.historyText(result.Reason)
		step.Summary = s.historyText(notes.Summary)
		step.ReasonHasNoMessageData = step.Reason != "" && step.Summary == step.Reason
		step.ProgramFailed = attempt.Message.ProgramFailed
	} else if d.Processor == nil {
		step.Reason = result.Reason // a branch or an expander: the engine wrote where the message went
	}
	if len(attempt.Steps) == 0 {
		step.Node = s.Node
		step.Version = s.ChannelVersion
	}
	if result.Outcome == devices.Delayed {
		step.Until = record.At(result.Until)
	}
	for _, line := range notes.Lines[:min(len(notes.Lines), maxLogLines)] {
		step.Log = append(step.Log, record.Line{Level: strings.ToLower(line.Level.String()), Text: s.historyText(line.Text)})
	}
	if more := len(notes.Lines) - maxLogLines; more > 0 {
		step.Log = append(step.Log, record.Line{Level: "info", Text: fmt.Sprintf("%d more lines were not kept", more)})
	}
	if x := notes.Exchange; x != nil {
		step.Target = s.historyText(x.Target)
		if x.Target == "" || x.Request != "" {
			step.Exchange = s.storedExchange(x)
		}
	}
	return step
}

// storedExchange returns an exchange as a history keeps it: redacted and truncated.
func (s *Stage) storedExchange(x *devices.Exchange) *record.Exchange {
	kept := &record.Exchange{
		Protocol: x.Protocol, Code: x.Code, NoBody: x.NoBody,
		Request: s.historyText(x.Request), Status: s.historyText(x.Status), ReplyHeaders: maps.Clone(x.ReplyHeaders),
	}
	kept.Reply, kept.Cut = truncate(s.Redactor.String(string(x.Reply)), int(s.MaxReply))
	kept.Cut = kept.Cut || x.Cut
	for name, value := range x.ReplyHeaders {
		kept.ReplyHeaders[name] = s.historyText(value)
	}
	if x.Body != nil {
		kept.BodyDigest = record.Digest(s.Redactor.Bytes(x.Body))
	}
	return kept
}

// historyText redacts and truncates a device's text. It redacts first, because
// the redactor would not recognize a secret that was cut in two.
func (s *Stage) historyText(text string) string {
	text, cut := truncate(s.Redactor.String(text), maxTextBytes)
	if cut {
		return text + "…"
	}
	return text
}

// addDecision adds a step for a decision of the engine, and returns it.
func (s *Stage) addDecision(attempt *Attempt, device string, outcome devices.Outcome, reason string) *record.Step {
	step := record.Step{
		Kind: record.Decision, Attempt: int32(attempt.Message.Attempt), Device: device,
		Outcome: string(outcome), Reason: reason, At: record.At(time.Now()), Node: s.Node,
	}
	if len(attempt.Steps) == 0 {
		step.Version = s.ChannelVersion
	}
	attempt.Steps = append(attempt.Steps, step)
	return attempt.lastStep()
}
