package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A Kind says what a step records.
type Kind string

// The kinds of step.
const (
	// Untyped is the kind of a step that schema 7 stored. It has its texts,
	// but none of the fields that say what they mean, such as Next and Code.
	Untyped Kind = ""
	// Call is one call of a device.
	Call Kind = "call"
	// Decision is something that the engine decided without a call: a
	// hand-over to the next queue, an expiry, a duplicate, or an error.
	Decision Kind = "decision"
	// SetBack says that the message was sent as a probe, before earlier
	// messages, and then went back to its position in the queue.
	SetBack Kind = "set_back"
	// Overtaken says that the message was errored for its last reply, because a later message passed the device.
	Overtaken Kind = "overtaken"
	// Operator is an operator's action.
	Operator Kind = "operator"
	// Gap replaces the steps that were left out of a long history.
	Gap Kind = "gap"
)

// The outcomes that are neither a device's [devices.Outcome] nor an [Action].
const (
	// Omitted is the outcome of a [Gap].
	Omitted = "omitted"
	// RetriedNow and ErroredNow are an operator's commands about one waiting message.
	RetriedNow = "retry"
	ErroredNow = "error"
)

// A Step is one entry in a message's history. Its texts are for people. Code reads only the other fields.
type Step struct {
	Kind Kind `json:"k,omitempty"`
	// Attempt is the attempt that the step belongs to. It is 0 before the queue and for an operator.
	Attempt int32 `json:"n,omitempty"`
	// Device is empty for an operator's action and for a gap.
	Device string `json:"d,omitempty"`
	// Outcome is a device's outcome or an operator's action.
	Outcome string `json:"o"`
	Reason  string `json:"r,omitempty"`
	// At is the start, and Took is the duration in microseconds.
	At   Micros `json:"t"`
	Took int64  `json:"us,omitempty"`
	// Until is when a delayed message returns.
	Until Micros `json:"until,omitempty"`
	// Node, and the Version of the channel on it, are set on the first step of each attempt.
	Node    string `json:"node,omitempty"`
	Version string `json:"v,omitempty"`

	// Next lists the queues that the step handed the message over to, each as channel/queue.
	Next []string `json:"next,omitempty"`
	// Parts is how many parts a split made, or 0.
	Parts int `json:"parts,omitempty"`
	// Rewrote says that the device changed the body.
	Rewrote bool `json:"w,omitempty"`
	// GaveUp says that give_up_after ended the message's attempts.
	GaveUp bool `json:"gave_up,omitempty"`
	// Doubtful marks a cancel that stands for a doubtful failure, after which the message waits.
	Doubtful bool `json:"doubtful,omitempty"`
	// ProgramFailed says that the device's own jq or template failed.
	ProgramFailed bool `json:"program_failed,omitempty"`

	// By is the operator, and To is where they sent the message, for display.
	By string `json:"by,omitempty"`
	To string `json:"to,omitempty"`
	// Continues marks a requeue that skips a removed device. The message keeps its body and its finished steps.
	Continues bool `json:"continues,omitempty"`
	// From says with which body a requeue starts: [FromReceived] or [FromResumePoint]. Earlier versions left it empty.
	From string `json:"from,omitempty"`

	// Request is set if the device sent anything other than the body that reached it.
	Request *Request `json:"req,omitempty"`
	// Replaced is the body that this step replaced, if a destination was sent it and it is stored nowhere else.
	Replaced *BodyCopy `json:"replaced,omitempty"`

	Log      []Line    `json:"log,omitempty"`
	Exchange *Exchange `json:"x,omitempty"`
	// Target is set if it differs from the exchange's request. Read it with [Step.Destination].
	Target string `json:"target,omitempty"`

	// ReasonHasNoMessageData says that Reason does not quote the message.
	ReasonHasNoMessageData bool `json:"safe,omitempty"`
	// Summary is a form of Reason that does not quote the message, if one is known.
	Summary string `json:"sum,omitempty"`
	// Restricted says that the texts may contain a secret, so only administrators may read them.
	Restricted bool `json:"restricted,omitempty"`
	// Erased says that the texts were erased with the body.
	Erased bool `json:"erased,omitempty"`

	// Repeats counts the earlier steps, from Since on, that this step replaces.
	Repeats int    `json:"repeats,omitempty"`
	Since   Micros `json:"since,omitempty"`
}

// OperatorStep returns the step that records an operator's action now.
func OperatorStep(action, by, note string) Step {
	return Step{Kind: Operator, Outcome: action, By: by, Reason: note, At: At(time.Now())}
}

// Has reports whether a device gave the outcome in this step.
func (s Step) Has(outcome devices.Outcome) bool { return s.Outcome == string(outcome) }

// Destination returns where the device sent the message, in a form that is the
// same whether or not the message went in a batch. It is empty if none was recorded.
func (s Step) Destination() string {
	if s.Exchange == nil {
		return s.Target
	}
	return cmp.Or(s.Target, s.Exchange.Request)
}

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

// An Exchange is the stored form of a [devices.Exchange].
type Exchange struct {
	Protocol devices.Protocol `json:"p,omitempty"`
	Code     int64            `json:"c,omitempty"`
	// NoBody says that the request did not carry a body.
	NoBody  bool   `json:"no_body,omitempty"`
	Request string `json:"q,omitempty"`
	Status  string `json:"s,omitempty"`
	Reply   string `json:"b,omitempty"`
	// Cut says that Reply is only the start of the reply.
	Cut bool `json:"cut,omitempty"`
	// ReplyHeaders are those that the device keeps. A header that the reply lacked is empty.
	ReplyHeaders map[string]string `json:"h,omitempty"`
	// BodyDigest is the [Digest] of what was sent, if that was not the message's body.
	BodyDigest string `json:"sent,omitempty"`
}

// Digest returns a short text that a replay uses to detect a change in a body. The body's secrets are masked.
func Digest(masked []byte) string {
	sum := sha256.Sum256(masked)
	return hex.EncodeToString(sum[:8])
}

// ReplyStatus returns the status of a reply by HTTP or MLLP. It is 0 if x is nil, has another protocol, or got no reply.
func (x *Exchange) ReplyStatus() int {
	if x == nil || (x.Protocol != devices.HTTP && x.Protocol != devices.MLLP) {
		return 0
	}
	return int(x.Code)
}
