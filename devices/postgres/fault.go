package postgres

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
)

// A fault says whose doing an error is.
type fault int

const (
	// outage is any fault that the next message would meet too.
	outage fault = iota
	// conflict is a clash with another transaction.
	conflict
	badMessage
)

// A setupError came before the server had seen a message's values.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// An answerError is the device's own refusal of what a statement gave.
type answerError struct{ error }

func (e answerError) Unwrap() error { return e.error }

// An unreadError is an answerError that left rows unread, which may have no end.
type unreadError struct{ error }

func (e unreadError) Unwrap() error { return answerError(e) }

// A roomError says that only a transaction's first jobs have room for their answers.
type roomError struct{ fitted int }

func (roomError) Error() string { return "the results are too large for one batch" }

func classify(err error) fault {
	if errors.As(err, new(answerError)) {
		return badMessage
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return outage
	}
	// These classes of SQLSTATE speak of the connection, the account, the schema or the server.
	general := []string{"08", "0A", "25", "26", "28", "2D", "3D", "3F", "40", "42", "53", "55", "57", "58", "72", "F0", "HV", "XX"}
	switch code := refusal.Code; {
	case code == "40001" || code == "40P01":
		return conflict
	case errors.As(err, new(setupError)), code == "2200H": // a sequence has run out
		return outage
	case code == "42601": // the statement has been parsed, so the syntax is a value's, as of a tsquery
		return badMessage
	case refusal.Routine == "ExecWithCheckOptions": // a row policy has the code of a missing grant
		return badMessage
	case slices.ContainsFunc(general, func(class string) bool { return strings.HasPrefix(code, class) }):
		return outage
	}
	return badMessage
}

// explain words an error for an operator, and marks the server's refusal of a message as permanent.
func explain(err error) error {
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		err = fmt.Errorf("the database cannot be reached: %w", dial)
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	text := fmt.Sprintf("%s (SQLSTATE %s)", refusal.Message, refusal.Code)
	if more := strings.TrimSpace(refusal.Detail + " " + refusal.Hint); more != "" {
		text += ": " + more
	}
	if classify(err) == badMessage {
		return devices.Permanent(errors.New(text))
	}
	return errors.New(text)
}
