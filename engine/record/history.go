// Package record writes a message's history and metadata as the text that is
// stored, and reads them back. Both are storage formats: add to them, and
// never change what a name means.
package record

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Step is one entry in a message's history: what a device said of it, or
// what an operator did to it.
type Step struct {
	// Attempt is the try that the step belongs to. It is 0 ahead of the queue and for an operator.
	Attempt int32  `json:"n,omitempty"`
	Device  string `json:"d,omitempty"`
	// Outcome is a device's outcome, an operator's action, or [Omitted].
	Outcome string `json:"o"`
	Reason  string `json:"r,omitempty"`
	// At is the start, and Took the length, in microseconds.
	At   Micros `json:"t"`
	Took int64  `json:"us,omitempty"`
	// Until is when a delayed message returns.
	Until Micros `json:"until,omitempty"`
	// Node, and the Version of the channel there, are set on the first step of each try.
	Node    string `json:"node,omitempty"`
	Version string `json:"v,omitempty"`
	// By is the operator, and To the queue that they moved the message to.
	By       string    `json:"by,omitempty"`
	To       string    `json:"to,omitempty"`
	Log      []Line    `json:"log,omitempty"`
	Exchange *Exchange `json:"x,omitempty"`
	// Rewrote says that the device changed the body.
	Rewrote bool `json:"w,omitempty"`
	// Summary is a form of Reason that does not quote the message, if one is known.
	Summary string `json:"sum,omitempty"`
	// Restricted says that Reason, Log and Exchange may hold a secret, and are for administrators.
	Restricted bool `json:"restricted,omitempty"`
	// Erased says that they were erased with the body.
	Erased bool `json:"erased,omitempty"`
	// Repeats counts the earlier steps, from Since on, that this one stands for.
	Repeats int    `json:"repeats,omitempty"`
	Since   Micros `json:"since,omitempty"`
}

// Omitted is the outcome of the step that stands for those cut from a long history.
const Omitted = "omitted"

// Micros is a time in microseconds since 1970, or 0 for none.
type Micros int64

// At returns t as Micros.
func At(t time.Time) Micros { return Micros(t.UnixMicro()) }

// Time returns the time, which is zero for none.
func (m Micros) Time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(m))
}

// A Line is a device's log line.
type Line struct {
	Level string `json:"l"`
	Text  string `json:"t"`
}

// An Exchange is a request to a partner and the reply.
type Exchange struct {
	Request string `json:"q,omitempty"`
	Status  string `json:"s,omitempty"`
	Reply   string `json:"b,omitempty"`
	// Cut says that Reply is only the start of the reply.
	Cut bool `json:"cut,omitempty"`
	// ReplyHeaders are those that the device has kept. A header that the reply lacked is empty.
	ReplyHeaders map[string]string `json:"h,omitempty"`
	// BodyDigest is the [Digest] of what was sent, if that was not the message's body.
	BodyDigest string `json:"sent,omitempty"`
}

// Digest returns a short text by which a replay detects a change in a body, whose secrets are masked.
func Digest(masked []byte) string {
	sum := sha256.Sum256(masked)
	return hex.EncodeToString(sum[:8])
}

// HTTPStatus returns the status of the reply, or 0 if x is nil or no reply to a request for a URL.
func (x *Exchange) HTTPStatus() int {
	if x == nil {
		return 0
	}
	method, _, _ := strings.Cut(x.Request, " ")
	code, _, _ := strings.Cut(x.Status, " ")
	if status, err := strconv.Atoi(code); err == nil && len(code) == 3 && method == strings.ToUpper(method) {
		return status
	}
	return 0
}

// A history that passes maxSteps keeps its first headSteps and its latest.
const (
	maxSteps  = 200
	headSteps = 50
)

// Append returns the history with the steps added, one line of JSON each. An
// outage retries without limit, so a cancel replaces the cancel before it at
// the same device, and the middle of a very long history is left out.
func Append(history string, steps ...Step) string {
	if history != "" && len(steps) > 0 {
		start := strings.LastIndexByte(history[:len(history)-1], '\n') + 1
		if last := Steps(history[start:]); len(last) == 1 && repeats(last[0], steps[0]) {
			steps = slices.Clone(steps)
			steps[0].Repeats, steps[0].Since = last[0].Repeats+1, last[0].Since
			if last[0].Since == 0 {
				steps[0].Since = last[0].At
			}
			history = history[:start]
		}
		if strings.Count(history, "\n")+len(steps) > maxSteps {
			history, steps = "", shorten(append(Steps(history), steps...))
		}
	}
	out := make([]byte, 0, 512)
	for i := range steps {
		out = steps[i].appendLine(out)
	}
	return history + string(out)
}

func repeats(last, next Step) bool {
	return last.Outcome == "cancel" && next.Outcome == "cancel" && last.Device == next.Device
}

func shorten(steps []Step) []Step {
	middle := steps[headSteps : len(steps)-(maxSteps-headSteps-1)]
	gap := Step{Outcome: Omitted, At: middle[0].At}
	for _, s := range middle {
		if gap.Repeats += s.Repeats; s.Outcome != Omitted {
			gap.Repeats++
		}
	}
	return slices.Replace(steps, headSteps, headSteps+len(middle), gap)
}

// Steps reads a history.
func Steps(history string) []Step {
	var steps []Step
	for line := range strings.Lines(history) {
		var s Step
		if err := json.Unmarshal([]byte(line), &s); err != nil {
			s = Step{Outcome: Omitted, Reason: "this entry cannot be read: " + err.Error()}
		}
		steps = append(steps, s)
	}
	return steps
}
