package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/repository"
)

// Every error from an operation is one of these, by [errors.Is], and its text
// is a sentence for the person who asked.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrNotFound = errors.New("not found")
	// ErrForbidden is a sign-in that is refused, or content that was asked for under [WithoutContent].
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

type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind, fmt.Sprintf(format, args...)}
}

// unavailable words an error from the database, and passes nil on.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return refuse(ErrUnavailable, "the database did not answer: %s", repository.Cause(err))
}

// missing words an error from looking up one thing, and passes nil on.
func missing(err error, thing, id string) error {
	if errors.Is(err, repository.ErrNotFound) {
		return refuse(ErrNotFound, "there is no %s %.64q", thing, id)
	}
	return unavailable(err)
}

// refuseAll gives each of the messages the same error for its verdict.
func refuseAll(messages []*devices.Message, err error) []devices.Verdict {
	return slices.Repeat([]devices.Verdict{{Err: err}}, len(messages))
}

// kindOf returns the kind of error for a verdict's, or otherwise if that has none of its own.
func kindOf(verdict, otherwise error) error {
	switch {
	case errors.Is(verdict, devices.ErrTooLarge):
		return ErrTooLarge
	case errors.Is(verdict, devices.ErrFull):
		return ErrFull
	case errors.Is(verdict, devices.ErrFailed):
		return ErrFailed
	}
	return otherwise
}
