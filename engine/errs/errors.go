package errs

import (
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/repository"
)

// Every error from an operation is one of these, by [errors.Is], and its text
// is a sentence for the person who asked.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrNotFound = errors.New("not found")
	// ErrForbidden is a sign-in that is refused, or content that the caller's role may not see.
	ErrForbidden = errors.New("forbidden")
	ErrErased    = errors.New("erased")
	ErrTooLarge  = errors.New("too large")
	// ErrFailed is a device's failure in synchronous mode, or a reload that changed nothing.
	ErrFailed = errors.New("failed")
	// ErrConflict is a reload that needs confirming, or that is not the one that was confirmed.
	ErrConflict = errors.New("conflict")
	// ErrFull is a quota that has no room, or a node that is busy with as many of an operation as it allows.
	ErrFull        = errors.New("full")
	ErrUnavailable = errors.New("unavailable")
)

type requestError struct {
	kind error
	text string
}

func (r requestError) Error() string { return r.text }
func (r requestError) Unwrap() error { return r.kind }

// New returns an error of a kind, with a formatted text. The text does not include the kind's own.
func New(kind error, format string, args ...any) error {
	return requestError{kind, fmt.Sprintf(format, args...)}
}

// Database turns an error from the database into [ErrUnavailable]. It returns nil for nil.
func Database(err error) error {
	if err == nil {
		return nil
	}
	return New(ErrUnavailable, "the database did not answer: %s", repository.Cause(err))
}

// Lookup is [Database] for an error from looking up one thing. If the thing does not exist, it returns [ErrNotFound].
func Lookup(err error, thing, id string) error {
	if errors.Is(err, repository.ErrNotFound) {
		return New(ErrNotFound, "there is no %s %.64q", thing, id)
	}
	return Database(err)
}

// KindOf returns the kind that matches a verdict's error. If none does, it returns fallback.
func KindOf(verdict, fallback error) error {
	switch {
	case errors.Is(verdict, devices.ErrTooLarge):
		return ErrTooLarge
	case errors.Is(verdict, devices.ErrFull):
		return ErrFull
	case errors.Is(verdict, devices.ErrFailed):
		return ErrFailed
	}
	return fallback
}
