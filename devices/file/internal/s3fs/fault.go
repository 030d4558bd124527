package s3fs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/sluice-engine/sluice/internal/network/awsconfig"
)

// A class says what a failed request means.
type class int

const (
	noAnswer class = iota
	// unavailable concerns every request, such as a missing bucket or a rate limit.
	unavailable
	serverFailed
	// The other classes may concern only one object.
	missing
	denied
	// replaced means that the request's condition on an ETag failed.
	replaced
	badObject
	refused
)

// A fault is a failed request. Its text has no request id, so a lasting fault always reads the same.
type fault struct {
	class class
	text  string
}

func (f *fault) Error() string { return f.text }

func (f *fault) Is(target error) bool {
	return f.class == missing && target == fs.ErrNotExist || f.class == denied && target == fs.ErrPermission
}

func (f *fault) isOutage() bool { return f.class < missing }

func hasClass(err error, c class) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.class == c
}

// toFault classifies an error of the SDK.
func (s *System) toFault(err error) *fault {
	status := 0
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && response.Response != nil && response.Response.Response != nil {
		status = response.HTTPStatusCode()
	}
	code := ""
	answer := fmt.Sprintf("HTTP %d", status)
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
		answer = fmt.Sprintf("%s: %s", code, api.ErrorMessage())
	}
	newFault := func(c class, format string, args ...any) *fault { return &fault{c, fmt.Sprintf(format, args...)} }

	switch code {
	case "ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "TokenRefreshRequired", "SignatureDoesNotMatch", "RequestTimeTooSkewed":
		_ = s.Close() // the SDK reads a credentials file only once
		// Leave out the server's text, which may quote the session token.
		return newFault(unavailable, "the AWS credentials were refused (%s); renew or correct them, and check the clock", code)
	case "NoSuchBucket":
		return newFault(unavailable, "the bucket %s does not exist; create it, or correct its name or endpoint", s.bucket)
	case "PermanentRedirect", "MovedPermanently", "TemporaryRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException":
		return newFault(unavailable, "the bucket %s is in another region; set region (%s)", s.bucket, answer)
	case "AllAccessDisabled", "RequestTimeout", "IncompleteBody", "OperationAborted", "ConditionalRequestConflict", "KMS.ThrottlingException":
		return newFault(unavailable, "S3 cannot serve the request now (%s)", answer)
	case "KeyTooLongError", "EntityTooLarge", "InvalidURI", "InvalidObjectState", "MetadataTooLarge":
		return newFault(badObject, "S3 refused the object (%s)", answer)
	}
	switch {
	case status < 300 && code != "":
		return newFault(serverFailed, "S3 failed (%s)", answer) // a copy reports a late error with the status 200
	case status < 300 && errors.Is(err, context.DeadlineExceeded):
		return newFault(noAnswer, "S3 did not answer in time; check the network and the endpoint")
	case status < 300:
		return newFault(noAnswer, "the request to S3 failed (%s); check the network and the endpoint", awsconfig.RootCause(err))
	case status < 400, status == http.StatusUnauthorized, status == http.StatusProxyAuthRequired, status == http.StatusRequestTimeout,
		status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return newFault(unavailable, "S3 cannot serve the request now (%s)", answer)
	case status >= 500:
		return newFault(serverFailed, "S3 failed (%s)", answer)
	case status == http.StatusNotFound:
		return newFault(missing, "S3 has no such object (%s)", answer)
	case status == http.StatusForbidden:
		return newFault(denied, "S3 denied access (%s); check the policies of the credentials and the bucket", answer)
	case status == http.StatusPreconditionFailed:
		return newFault(replaced, "the object was replaced during the request")
	case status == http.StatusRequestEntityTooLarge:
		return newFault(badObject, "the object is too large for the server or a proxy (HTTP 413)")
	}
	return newFault(refused, "S3 refused the request (%s)", answer)
}
