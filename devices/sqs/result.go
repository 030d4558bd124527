package sqs

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/devices"
)

// errorFlag is the metadata that marks a message as an error that was passed on.
const errorFlag = "sqs_error"

// ErrorOption holds the setting that passes SQS's refusals on as messages.
type ErrorOption struct {
	PassErrors bool `yaml:"pass_errors" doc:"Pass a refusal by SQS on as the message, with the metadata sqs_error. An outage still waits."`
}

// result says what becomes of m after an error from a client or a pool. With
// pass_errors, a refusal replaces m's body and m passes.
func (o ErrorOption) result(m *devices.Message, err error) devices.Result {
	if o.asMessage(m, err) {
		return devices.Pass()
	}
	f, isFault := errors.AsType[*fault](err)
	switch {
	case devices.IsPermanent(err), isFault && f.class == badMessage:
		return devices.Fail(devices.Permanent(err))
	case isFault && f.chosen && (f.class == missing || f.class == denied || f.class == unusableKey):
		// Nobody may ever make or mend the queue that a message names, so the
		// channel cannot wait for it without limit.
		return devices.Fail(err)
	}
	return devices.Cancel(err)
}

// sendResult is [ErrorOption.result] for sqs-send, which has doubtful failures.
func (o ErrorOption) sendResult(m *devices.Message, err error) devices.Result {
	f, isFault := errors.AsType[*fault](err)
	result := o.result(m, err)
	switch {
	case !isFault || result.Outcome == devices.Passed || result.Permanent:
		return result
	case result.Outcome == devices.Failed:
		// The fault may be that of the queue which this message chose, or of all queues.
		return devices.Fail(devices.Doubtful(err))
	case f.action != actionSend:
		// A fault of the bucket hits every large message, and small ones that pass prove nothing about it.
		return result
	case f.unanswered:
		return devices.Fail(devices.Unanswered(err))
	case f.doubtful && f.class == passing && !isRedirectOrClientError(f.status):
		return devices.Fail(devices.Doubtful(devices.Transient(err)))
	case f.doubtful:
		return devices.Fail(devices.Doubtful(err))
	}
	return result
}

func isRedirectOrClientError(status int) bool { return status >= 300 && status < 500 }

// asMessage turns m into the report of err, if the option is on and err is a
// refusal, and says whether it did. An expander gives it a new message, and emits that.
func (o ErrorOption) asMessage(m *devices.Message, err error) bool {
	f, ok := errors.AsType[*fault](err)
	if !o.PassErrors || !ok || !slices.Contains([]class{badMessage, lostLease, missing, denied, unusableKey}, f.class) {
		return false
	}
	queue, _, _ := strings.Cut(f.queue, " ")
	// What is refused before any call has the code that SQS would give.
	code := cmp.Or(f.code, "InvalidParameterValue")
	body, _ := json.Marshal(map[string]string{"code": code, "message": f.text, "action": string(f.action), "queue": queue}) // strings always encode
	m.SetBody(body)
	m.SetMeta(errorFlag, devices.Text(code))
	return true
}
