package postgres

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
)

// A fault classifies an error by its cause.
type fault int

const (
	// outage is any fault that the next message would get too.
	outage fault = iota
	// conflict is a deadlock or a serialization failure.
	conflict
	// badMessage is caused by the message's own values.
	badMessage
	// doubtful may be the fault of the message or of the database. The transaction was rolled back.
	doubtful
	// unanswered means that the commit was sent and got no answer.
	unanswered
)

const (
	codeReadOnly = "25006"
	// codeCancelled is the code of a statement that timed out.
	codeCancelled = "57014"
)

var (
	// doubtfulCodes are the SQLSTATEs and classes that can be caused either by
	// one value or by the schema or the server. For example, a trigger may use a
	// missing table for some rows or for all.
	doubtfulCodes = []string{"0A", "26", "28", "2D", "2F", "38", "39", "3D", "3F", "42", "53200", "53400", "54", "55000", codeCancelled, "F0", "HV", "XX"}
	// outageCodes concern the connection, a lock or the server's state. 2200H is
	// an exhausted sequence.
	outageCodes = []string{"08", "2200H", "25", "40", "53", "55", "57", "58", "72"}

	columnList = regexp.MustCompile(`(?i)\binsert\s+into\s+[^\s(]+\s*\(`)
)

// A setupError is not caused by a message. Most occur before the server has
// seen the message's values.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

// An answerError means that the device itself refuses a statement's result.
type answerError struct{ error }

func (e answerError) Unwrap() error { return e.error }

// An unreadError is an answerError that left rows unread. There may be any
// number of them.
type unreadError struct{ error }

func (e unreadError) Unwrap() error { return answerError(e) }

// A batchFullError means that only the answers of a transaction's first jobs
// fit in memory. fitted is their number.
type batchFullError struct{ fitted int }

func (batchFullError) Error() string { return "the results are too large for one batch" }

// An unansweredError means that it is unknown whether a transaction has
// committed.
type unansweredError struct{ error }

func (e unansweredError) Unwrap() error { return e.error }

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

func (d *database) classify(err error) fault {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.As(err, new(unansweredError)):
		return unanswered
	case errors.As(err, new(answerError)):
		return badMessage
	case !refused:
		return outage
	case refusal.Code == "40001" || refusal.Code == "40P01":
		return conflict
	case errors.As(err, new(setupError)):
		return outage
	}
	return d.classifyRefusal(refusal)
}

// classifyRefusal classifies an error that occurred after the server had parsed
// the statement and received a message's values.
func (d *database) classifyRefusal(refusal *pgconn.PgError) fault {
	code := refusal.Code
	matches := func(prefix string) bool { return strings.HasPrefix(code, prefix) }
	// Whatever the server's language, the context of such an error contains
	// "PL/pgSQL function", "SQL function" or "SQL statement".
	inFunction := strings.Contains(refusal.Where, "SQL")
	switch {
	case code == "42601" && !inFunction: // a syntax error in a value, such as a tsquery
		return badMessage
	case refusal.Routine == "ExecWithCheckOptions": // a row policy refused the row; it uses the code of a missing grant
		return badMessage
	case refusal.Routine == "aclcheck_error" && refusal.Where == "": // the statement itself lacks a grant
		return outage
	case code == "23514" && refusal.ConstraintName == "": // no partition takes the row
		return doubtful
	case code == "23502" && d.omitsColumn(refusal.ColumnName): // the table has a new NOT NULL column
		return doubtful
	case slices.ContainsFunc(doubtfulCodes, matches):
		return doubtful
	case slices.ContainsFunc(outageCodes, matches):
		return outage
	}
	return badMessage
}

// omitsColumn reports whether the statement lists the columns that it inserts,
// and does not name this one.
func (d *database) omitsColumn(column string) bool {
	// The name must stand by itself: a column "id" is not named by "order_id".
	name := regexp.MustCompile(`(?i)(^|[^\pL\pN_$])` + regexp.QuoteMeta(column) + `($|[^\pL\pN_$])`)
	return columnList.MatchString(d.Statement) && !name.MatchString(d.Statement)
}

// markedError rewords the error of one message's transaction, and marks its
// kind.
func (d *database) markedError(err error) error {
	text := explain(err)
	fault := d.classify(err)
	switch {
	case fault == unanswered:
		return devices.Unanswered(text)
	case fault == doubtful && hasCode(err, codeCancelled):
		return devices.Doubtful(devices.Transient(text))
	case fault == doubtful:
		return devices.Doubtful(text)
	case errors.As(err, new(answerError)):
		return err // it has its own marks
	}
	return devices.Permanent(text)
}

// explain rewords an error for an operator.
func explain(err error) error {
	if lost, ok := errors.AsType[unansweredError](err); ok {
		return fmt.Errorf("the commit got no answer: %w", explain(lost.error))
	}
	if errors.Is(err, pgconn.ErrReadOnlyConnection) {
		return errors.New("each server in the url is read-only or cannot be reached")
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the database cannot be reached: %w", dial)
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	text := fmt.Sprintf("%s (SQLSTATE %s)", refusal.Message, refusal.Code)
	if more := strings.TrimSpace(refusal.Detail + " " + refusal.Hint); more != "" {
		text += ": " + more
	}
	return errors.New(text)
}
