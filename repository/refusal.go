package repository

import (
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// A write that fails with one of these, or with a [FullError], has written nothing.
var (
	ErrNotOwner = errors.New("another node owns the queue now")
	// ErrStale says that some of the write has been committed before.
	ErrStale = errors.New("a message was settled or stored already")
	// ErrRaced says that a business key was claimed after it had been looked up.
	ErrRaced = errors.New("a dedup key has just been taken")
	// ErrLoaded says that waiting messages cannot be taken from a queue, since a living node has it.
	ErrLoaded = errors.New("a node has the queue loaded")
)

// A FullError says that a write would have passed a quota.
type FullError struct {
	// Queue is the one that is full, or [Server].
	Queue QueueID
}

func (FullError) Error() string { return "a quota is full" }

// The codes with which a statement refuses itself.
const (
	codeNotOwner = "SL001"
	codeStale    = "SL002"
	codeRaced    = "SL003"
	codeFull     = "SL004"
	codeLoaded   = "SL007"
)

// refusal turns a statement's refusal of itself into its error, and passes any other on.
func refusal(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch refused.Code {
	case codeNotOwner:
		return ErrNotOwner
	case codeStale:
		return ErrStale
	case codeRaced:
		return ErrRaced
	case codeLoaded:
		return ErrLoaded
	case codeFull:
		queue, _ := strconv.ParseInt(refused.Message, 10, 32) // the statement wrote it
		return FullError{QueueID(queue)}
	}
	return err
}
