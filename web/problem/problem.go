// Package problem makes the errors that callers of the API and the console see.
package problem

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/web/apitype"
)

// New returns a problem with an HTTP status. Its text is shown to the caller.
func New(status int, format string, args ...any) apitype.Problem {
	return apitype.Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}

// Invalid returns a problem with the status 400.
func Invalid(format string, args ...any) apitype.Problem {
	return New(http.StatusBadRequest, format, args...)
}

// Internal returns a problem with the status 500, which says nothing about its cause.
func Internal() apitype.Problem {
	return New(http.StatusInternalServerError, "the server could not handle this request; its log has the cause")
}

// From converts an error to a problem. If the error's text was not written for callers, it returns [Internal] and
// false.
func From(err error) (apitype.Problem, bool) {
	if p, ok := errors.AsType[apitype.Problem](err); ok {
		return p, true
	}
	for kind, status := range map[error]int{
		errs.ErrInvalid:     http.StatusBadRequest,
		errs.ErrForbidden:   http.StatusForbidden,
		errs.ErrNotFound:    http.StatusNotFound,
		errs.ErrConflict:    http.StatusConflict,
		errs.ErrErased:      http.StatusGone,
		errs.ErrTooLarge:    http.StatusRequestEntityTooLarge,
		errs.ErrFailed:      http.StatusUnprocessableEntity,
		errs.ErrFull:        http.StatusServiceUnavailable,
		errs.ErrUnavailable: http.StatusServiceUnavailable,
	} {
		if errors.Is(err, kind) {
			p := New(status, "%v", err)
			if send, ok := errors.AsType[operate.SendError](err); ok {
				p.TakenBy, p.MaybeTakenBy = send.Took, send.MayHaveTaken
			}
			return p, true
		}
	}
	return Internal(), false
}
