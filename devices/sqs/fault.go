package sqs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice-engine/sluice/internal/network/awsconfig"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
)

// A faultClass says how to respond to a fault.
type faultClass int

const (
	// temporary faults go away without help: network errors, throttling and SQS's
	// internal errors.
	temporary faultClass = iota
	// The classes from misconfigured to badBucket last until an operator fixes
	// the cause. The message is not the cause, so they do not count as an
	// attempt.
	misconfigured
	queueMissing
	accessDenied
	badKMSKey
	unauthenticated
	// badBucket means that no object of a bucket can be read.
	badBucket
	// badMessage means that this one message can never be sent or read.
	badMessage
	// expiredHandle means that a receipt handle is no longer valid. SQS will
	// deliver the message again.
	expiredHandle
)

// A fault is the error of a call or of one batch entry. Its text leaves out
// anything that changes between tries, such as a request id, so that a lasting
// fault is logged only once.
type fault struct {
	class  faultClass
	action action
	// queue is the queue's name and, once known, its endpoint or region.
	queue string
	// fromTemplate is true if the queue's name came from a message.
	fromTemplate bool
	// code is SQS's name for the error. It is empty if SQS did not answer.
	code string
	// serverText is the server's explanation, and status is the HTTP status.
	// Either may be missing.
	serverText string
	status     int
	text       string
	// doubtful means that the cause is unknown: it may be one message, the server
	// or the configuration.
	doubtful bool
	// unanswered means that a send got no answer, so SQS may have accepted the
	// message.
	unanswered bool
}

// codeRequestTooLarge is the code that we give to an HTTP 413. That status
// comes from a proxy and has no SQS code.
const codeRequestTooLarge = "RequestEntityTooLarge"

func (f *fault) Error() string { return "SQS queue " + f.queue + ": " + f.text }

func hasClass(err error, c faultClass) bool {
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

// toFault converts an error from the SDK, and returns nil for nil. The caller
// sets the fault's queue.
func toFault(a action, err error) *fault {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) {
		return &fault{class: temporary, action: a, text: string(a) + " was interrupted"}
	}
	if credentials, ok := errors.AsType[credentialsError](err); ok {
		return credentialsFault(a, credentials)
	}
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		status = response.HTTPStatusCode()
	}
	f := callFault(a, err, status)
	f.status = status
	if httpcall.IsOutageStatus(status) {
		f.doubtful = false
	}
	return f
}

// credentialsFault is [toFault] for a call that was not made, because there are
// no credentials.
func credentialsFault(a action, err credentialsError) *fault {
	return &fault{class: unauthenticated, action: a, text: awsconfig.ExplainCredentials(err, err.role)}
}

// callFault is [toFault] for a call that was made. status is 0 if it got no answer.
func callFault(a action, err error, status int) *fault {
	if status == http.StatusRequestEntityTooLarge && (a == actionSend || a == actionPutObject) {
		return &fault{class: badMessage, action: a, code: codeRequestTooLarge, text: "the message is too large for the server or a proxy (HTTP 413); make it smaller"}
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return faultFromCode(a, api.ErrorCode(), api.ErrorMessage(), status >= 500 || status == http.StatusTooManyRequests)
	}
	f := &fault{class: temporary, action: a}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		f.text = fmt.Sprintf("%s got no answer in time; if this lasts, check the network and the endpoint", a)
	case status >= 300:
		f.doubtful = true
		f.text = fmt.Sprintf("the answer was HTTP %d, and not from AWS; if this lasts, check the endpoint and any proxy", status)
	default:
		f.text = fmt.Sprintf("the call failed (%s); if this lasts, check the network and the endpoint", awsconfig.RootCause(err))
	}
	return f
}

// faultFromCode classifies an error by its code. The HTTP status is not
// reliable, and servers other than AWS do not send typed errors. Most errors
// have a current code and a legacy code.
func faultFromCode(a action, code, message string, isServerError bool) *fault {
	code = strings.TrimPrefix(code, "AWS.SimpleQueueService.")
	serverText := code
	message = strings.TrimRight(message, ". ")
	if message != "" && message != code {
		serverText += ": " + message
	}
	f := func(c faultClass, format string, args ...any) *fault {
		return &fault{class: c, action: a, code: code, serverText: serverText, text: fmt.Sprintf(format, args...)}
	}
	switch code {
	case "QueueDoesNotExist", "NonExistentQueue":
		if a == actionLookUp {
			// AWS gives the same answer to a caller that may not look the queue up.
			return f(queueMissing, "it does not exist, or these credentials lack %s on it; create it, allow that, or correct the device's queue, region or endpoint (%s)", a, serverText)
		}
		return f(queueMissing, "it does not exist; create it, or correct the device's queue, region or endpoint (%s)", serverText)
	case "InvalidAddress":
		return f(queueMissing, "its URL names no queue (%s); check the account id in it, and the device's endpoint", serverText)
	case "AccessDenied", "AccessDeniedException":
		if strings.Contains(message, "kms:") {
			return f(badKMSKey, "its KMS key cannot be used (%s); %s", serverText, keyAdvice(code))
		}
		return f(accessDenied, "access is denied; allow %s on it for these credentials (%s)", a, serverText)
	case "ExpiredToken", "ExpiredTokenException", "InvalidClientTokenId", "UnrecognizedClientException", "InvalidSecurity",
		"SignatureDoesNotMatch", "InvalidSignatureException", "IncompleteSignature", "MissingAuthenticationToken", "RequestExpired":
		// Leave out the server's text: for a bad signature it quotes the request,
		// including the session token.
		return f(unauthenticated, "the AWS credentials were refused (%s); renew or correct them, and check the clock", code)
	case "RequestThrottled", "Throttling", "ThrottlingException", "KmsThrottled", "KMS.ThrottlingException", "OverLimit":
		return f(temporary, "a rate or size limit is reached (%s); if this lasts, slow down or raise the quota", code)
	case "ServiceUnavailable":
		return f(temporary, "the service failed (%s); if this lasts, check its status", code)
	case "ReceiptHandleIsInvalid", "MessageNotInflight", "InvalidIdFormat":
		return f(expiredHandle, "a message's visibility time-out ran out (%s), so it will be delivered again", code)
	case "InvalidMessageContents", "InvalidParameterValue", "InvalidAttributeValue", "MessageTooLong", "BatchRequestTooLong":
		switch a {
		case actionSend:
			return f(badMessage, "the message was refused (%s); correct it and send it again", serverText)
		case actionDelete, actionChangeVisibility:
			return f(expiredHandle, "a message's visibility time-out ran out (%s), so it will be delivered again", code)
		}
	}
	if strings.HasPrefix(strings.ToLower(code), "kms") {
		return f(badKMSKey, "its KMS key cannot be used (%s); %s", serverText, keyAdvice(code))
	}
	unknown := f(misconfigured, "%s was refused (%s); check the device's queue, region and endpoint", a, serverText)
	if isServerError {
		unknown = f(temporary, "the service failed (%s); if this lasts, check its status", code)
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
