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
	PassErrors bool `yaml:"pass_errors" doc:"Turns a refusal by SQS, a missing queue, denied access or a KMS fault into the message: JSON with action, code, message and queue, and the metadata sqs_error. Outages still wait. With a missing queue, a whole backlog can go this way."`
}

// result returns m's result after an error from a client or a pool. With
// pass_errors, a refusal by SQS replaces m's body, and m passes.
func (o ErrorOption) result(m *devices.Message, err error) devices.Result {
	replaced := o.replaceWithError(m, err)
	if replaced {
		return devices.Pass()
	}
	f, isFault := errors.AsType[*fault](err)
	switch {
	case devices.IsPermanent(err), isFault && f.class == badMessage:
		return devices.Fail(devices.Permanent(err))
	case isFault && f.fromTemplate && (f.class == queueMissing || f.class == accessDenied || f.class == badKMSKey):
		// The message named this queue, and it may never be created or fixed. So
		// the channel must not wait for it without limit.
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
		// The fault may affect only this message's queue, or all queues.
		return devices.Fail(devices.Doubtful(err))
	case f.action != actionSend:
		// A fault of the bucket affects every large message. It is not doubtful,
		// because a small message that passes would not prove that the bucket
		// works.
		return result
	case f.unanswered:
		return devices.Fail(devices.Unanswered(err))
	case f.doubtful && f.class == temporary && !isRedirectOrClientError(f.status):
		return devices.Fail(devices.Doubtful(devices.Transient(err)))
	case f.doubtful:
		return devices.Fail(devices.Doubtful(err))
	}
	return result
}

func isRedirectOrClientError(status int) bool { return status >= 300 && status < 500 }

// replaceWithError replaces m's body with a description of err, if pass_errors
// is on and err is a refusal by SQS. It reports whether it did.
func (o ErrorOption) replaceWithError(m *devices.Message, err error) bool {
	f, ok := errors.AsType[*fault](err)
	if !o.PassErrors || !ok || !slices.Contains([]faultClass{badMessage, expiredHandle, queueMissing, accessDenied, badKMSKey}, f.class) {
		return false
	}
	queue, _, _ := strings.Cut(f.queue, " ")
	// A message that was refused before any call gets the code that SQS would
	// give.
	code := cmp.Or(f.code, "InvalidParameterValue")
	report := map[string]string{"code": code, "message": f.text, "action": string(f.action), "queue": queue}
	body, _ := json.Marshal(report) // strings always encode
	m.SetBody(body)
	m.SetMeta(errorFlag, devices.Text(code))
	return true
}
