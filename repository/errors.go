package repository

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A write that fails with one of these, or with a [FullError], has written nothing.
var (
	// ErrNotOwner says that the write's lease has ended.
	ErrNotOwner = errors.New("another node owns the queue now")
	// ErrStale says that the write, or a part of it, was already committed, or that what it was based on has changed.
	ErrStale = errors.New("a message was settled or stored already")
	// ErrRaced says that a dedup key was claimed after it had been looked up.
	ErrRaced = errors.New("a dedup key has just been taken")
	// ErrQueueLoaded says that waiting messages cannot be taken from a queue, because a live node has the queue loaded.
	ErrQueueLoaded = errors.New("a node has the queue loaded")
)

// A FullError says that a write would have exceeded a quota.
type FullError struct {
	// Queue is the one that is full, or [record.AllQueues].
	Queue record.QueueID
}

// IsFull reports whether err is a [FullError].
func IsFull(err error) bool { return errors.As(err, new(FullError)) }

func (FullError) Error() string { return "a quota is full" }

// TranslateError returns this package's error for a statement that aborted itself with sluice.refuse. It returns any other
// error unchanged.
func TranslateError(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch refused.Code {
	case fragment.CodeNotOwner:
		return ErrNotOwner
	case fragment.CodeStale:
		return ErrStale
	case fragment.CodeRaced:
		return ErrRaced
	case fragment.CodeLoaded:
		return ErrQueueLoaded
	case fragment.CodeFull:
		queue, _ := strconv.ParseInt(refused.Message, 10, 32) // the statement gives the queue's id as its message
		return FullError{record.QueueID(queue)}
	}
	return err
}

// ErrNotFound says that the message, job or queue asked for is not stored.
var ErrNotFound = errors.New("not found")

// The reasons for which a change to users or tokens is refused.
var (
	ErrNameTaken         = errors.New("the name is taken")
	ErrLastAdministrator = errors.New("the user is the last administrator")
	ErrHasAdministrator  = errors.New("there is an administrator")
)

// Cause shortens an error from this package to one line for an operator. The
// driver reports a failed connection once for each address and TLS mode.
func Cause(err error) string {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return dial.Error()
	}
	if stall, ok := errors.AsType[noProgressError](err); ok {
		return stall.Error()
	}
	lines := strings.Split(err.Error(), "\n")
	return strings.TrimSpace(lines[len(lines)-1])
}

// startError explains to an operator why the node could not connect when it started.
func startError(config *pgx.ConnConfig, err error) error {
	switch {
	case errors.Is(err, errSharedSessions):
		return fmt.Errorf("cannot use the database at %s: %w", address(config), err)
	case isConnectionLimit(err):
		return fmt.Errorf("cannot get enough connections to the database at %s: %s; each node needs at least %d, "+
			"so raise the CONNECTION LIMIT of the role or the database, the server's max_connections, or the pooler's size",
			address(config), Cause(err), minConnections)
	}
	return fmt.Errorf("cannot reach the database at %s: %s; check the database URL, and that PostgreSQL is running",
		address(config), Cause(err))
}

// address describes the server, the database and the user for an error. It leaves out the password.
func address(config *pgx.ConnConfig) string {
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	return fmt.Sprintf("%s, database %q, as %q", server, config.Database, config.User)
}

// MapNoRows returns [ErrNotFound] for the driver's error that a query gave no rows. It returns any other error
// unchanged.
func MapNoRows(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}
