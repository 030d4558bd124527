package sqs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice-engine/sluice/internal/httpcall"
)

// A class says how to respond to a fault.
type class int

const (
	// passing faults mend by themselves: the network, throttling, SQS's own errors.
	passing class = iota
	// The faults from misconfigured to badBucket wait for an operator.
	// They are no fault of a message's, so they cost it no attempt.
	misconfigured
	missing
	denied
	unusableKey
	unauthenticated
	// badBucket means that no object of a bucket can be read.
	badBucket
	// badMessage means that this one message can never be sent, or read.
	badMessage
	// lostLease means that a receipt handle is no longer good, and that its
	// message will be delivered again.
	lostLease
)

// A fault is a failed call or batch entry. Its text holds nothing that differs
// from one try to the next, such as a request id, so a lasting fault is logged once.
type fault struct {
	class  class
	action action
	// queue is the queue's name and, once known, its endpoint or region.
	queue string
	// chosen says that a message named the queue.
	chosen bool
	// code is SQS's name for the error. It is empty if SQS did not answer.
	code string
	// said is the server's own explanation, and status its HTTP status. Either may be missing.
	said   string
	status int
	text   string
	// doubtful says that one message can cause the fault, as can the server or the set-up.
	doubtful bool
	// unanswered says that SQS may have taken the message of a send.
	unanswered bool
}

// codeRequestTooLarge stands in for the code of an HTTP 413, which comes from a proxy and has none.
const codeRequestTooLarge = "RequestEntityTooLarge"

func (f *fault) Error() string { return "SQS queue " + f.queue + ": " + f.text }

func hasClass(err error, c class) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.class == c
}

// A credentialsError is a failure to get credentials, before any call.
type credentialsError struct {
	error
	// role is the one to assume, if any.
	role string
}

func (e credentialsError) Unwrap() error { return e.error }

// explain makes a fault, still without its queue, of an error from the SDK, and nil of nil.
func explain(a action, err error) *fault {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return &fault{class: passing, action: a, text: string(a) + " was interrupted"}
	}
	if credentials, ok := errors.AsType[credentialsError](err); ok && credentials.role != "" {
		return &fault{class: unauthenticated, action: a, text: fmt.Sprintf(
			"the role %s could not be assumed (%s); check the credentials, that they have sts:AssumeRole, and the role's trust policy and external_id",
			credentials.role, rootCause(credentials))}
	} else if ok {
		return &fault{class: unauthenticated, action: a, text: fmt.Sprintf(
			"no AWS credentials could be had (%s); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or give the machine a role",
			rootCause(credentials))}
	}
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	f := explainAnswer(a, err, status)
	f.status = status
	if httpcall.IsOutageStatus(status) {
		f.doubtful = false
	}
	return f
}

// explainAnswer is [explain] for a call that was made. status is 0 if it got no answer.
func explainAnswer(a action, err error, status int) *fault {
	if status == http.StatusRequestEntityTooLarge && (a == actionSend || a == actionPutObject) {
		return &fault{class: badMessage, action: a, code: codeRequestTooLarge, text: "the message is too large for the server or a proxy (HTTP 413); make it smaller"}
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal(a, api.ErrorCode(), api.ErrorMessage(), status >= 500 || status == http.StatusTooManyRequests)
	}
	f := &fault{class: passing, action: a}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		f.text = fmt.Sprintf("%s got no answer in time; if this lasts, check the network and the endpoint", a)
	case status >= 300:
		f.doubtful = true
		f.text = fmt.Sprintf("the answer was HTTP %d, and not from AWS; if this lasts, check the endpoint and any proxy", status)
	default:
		f.text = fmt.Sprintf("the call failed (%s); if this lasts, check the network and the endpoint", rootCause(err))
	}
	return f
}

// refusal classifies an error by its code, since the HTTP status misleads and
// other servers send errors untyped. Most have a current and a legacy code.
func refusal(a action, code, message string, serversFault bool) *fault {
	code = strings.TrimPrefix(code, "AWS.SimpleQueueService.")
	said := code
	if message = strings.TrimRight(message, ". "); message != "" && message != code {
		said += ": " + message
	}
	f := func(c class, format string, args ...any) *fault {
		return &fault{class: c, action: a, code: code, said: said, text: fmt.Sprintf(format, args...)}
	}
	switch code {
	case "QueueDoesNotExist", "NonExistentQueue":
		if a == actionLookUp {
			// AWS gives the same answer to a caller that may not look the queue up.
			return f(missing, "it does not exist, or these credentials lack %s on it; create it, allow that, or correct the device's queue, region or endpoint (%s)", a, said)
		}
		return f(missing, "it does not exist; create it, or correct the device's queue, region or endpoint (%s)", said)
	case "InvalidAddress":
		return f(missing, "its URL names no queue (%s); check the account id in it, and the device's endpoint", said)
	case "AccessDenied", "AccessDeniedException":
		if strings.Contains(message, "kms:") {
			return f(unusableKey, "its KMS key cannot be used (%s); %s", said, keyAdvice(code))
		}
		return f(denied, "access is denied; allow %s on it for these credentials (%s)", a, said)
	case "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "UnrecognizedClientException", "InvalidSecurity",
		"SignatureDoesNotMatch", "InvalidSignatureException", "IncompleteSignature", "MissingAuthenticationToken", "RequestExpired":
		// The explanation of a bad signature quotes the request, with its session token.
		return f(unauthenticated, "the AWS credentials were refused (%s); renew or correct them, and check the clock", code)
	case "RequestThrottled", "Throttling", "ThrottlingException", "KmsThrottled", "KMS.ThrottlingException", "OverLimit":
		return f(passing, "a rate or size limit is reached (%s); if this lasts, slow down or raise the quota", code)
	case "ServiceUnavailable":
		return f(passing, "the service failed (%s); if this lasts, check its status", code)
	case "ReceiptHandleIsInvalid", "MessageNotInflight", "InvalidIdFormat":
		return f(lostLease, "a message's visibility time-out ran out (%s), so it will be delivered again", code)
	case "InvalidMessageContents", "InvalidParameterValue", "InvalidAttributeValue", "MessageTooLong", "BatchRequestTooLong":
		switch a {
		case actionSend:
			return f(badMessage, "the message was refused (%s); correct it and send it again", said)
		case actionDelete, actionHide:
			return f(lostLease, "a message's visibility time-out ran out (%s), so it will be delivered again", code)
		}
	}
	if strings.HasPrefix(strings.ToLower(code), "kms") {
		return f(unusableKey, "its KMS key cannot be used (%s); %s", said, keyAdvice(code))
	}
	unknown := f(misconfigured, "%s was refused (%s); check the device's queue, region and endpoint", a, said)
	if serversFault {
		unknown = f(passing, "the service failed (%s); if this lasts, check its status", code)
	}
	unknown.doubtful = true
	return unknown
}

// keyAdvice says what to do about a KMS fault, such as KmsDisabled or KMS.DisabledException.
func keyAdvice(code string) string {
	switch {
	case strings.Contains(code, "AccessDenied"):
		return "allow kms:Decrypt and, to send, kms:GenerateDataKey on the key for these credentials"
	case strings.Contains(code, "Disabled"):
		return "enable the key"
	case strings.Contains(code, "NotFound"):
		return "the key does not exist, so give the queue another"
	case strings.Contains(code, "InvalidKeyUsage"):
		return "give the queue a symmetric encryption key"
	case strings.Contains(code, "OptInRequired"):
		return "subscribe the account to KMS"
	}
	return "check that the key is enabled, and is not waiting for deletion or import"
}

// rootCause returns the innermost error's text, which has no port number or
// request id in it.
func rootCause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Name + ": " + dns.Err
	}
	for {
		inner := errors.Unwrap(err)
		if inner == nil {
			return err.Error()
		}
		err = inner
	}
}
