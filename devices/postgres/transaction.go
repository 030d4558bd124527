package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sluice-engine/sluice/devices"
)

// transact runs the jobs in one transaction, and fills in their answers.
//
// The statement is parsed each time, so it follows changes to the tables and
// needs no session state. The commit is sent in the same round trip, unless an
// answer could still fail its message or must be saved first. It fails with a
// [batchFullError] if the answers before the last are larger than room.
func (d *database) transact(ctx context.Context, jobs []*job, room devices.Size) error {
	if d.outside != nil {
		return d.rehearse(ctx, jobs)
	}
	began := time.Now()
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return setupError{err}
	}
	// The pool discards a connection that is busy or within a transaction.
	defer pooled.Release()
	conn := pooled.Conn().PgConn()
	deadline, limited := ctx.Deadline()
	startsLate := limited && time.Until(deadline) < time.Since(began)

	transaction, err := d.runStatements(ctx, conn, jobs, room)
	if err == nil && d.usesResult {
		err = d.commit(ctx, conn, jobs, transaction)
	}
	if startsLate && hasCode(err, codeCancelled) {
		err = setupError{err} // most of the time went on waiting for a connection
	}
	if hasCode(err, codeReadOnly) {
		d.leaveReadOnlyServer()
	}
	if err != nil && !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // this only lets the pool reuse the connection
	}
	return err
}

// runStatements makes the first round trip. It returns the transaction's id if
// the transaction is still open and has written.
func (d *database) runStatements(ctx context.Context, conn *pgconn.PgConn, jobs []*job, room devices.Size) (transaction string, err error) {
	readCtx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	pipeline := conn.StartPipeline(readCtx)
	d.sendStatements(ctx, pipeline, jobs)
	err = pipeline.Sync()
	if err == nil {
		transaction, err = d.readReplies(ctx, pipeline, jobs, room)
	}
	if _, huge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); huge {
		err = d.tooLarge()
	}
	if errors.As(err, new(unreadError)) || errors.As(err, new(batchFullError)) || errors.Is(err, devices.ErrBusy) {
		stopReading()
	}
	closeErr := pipeline.Close()

	switch {
	case d.usesResult:
		return transaction, cmp.Or(err, closeErr)
	case err == nil:
		return "", commitError(closeErr)
	case errors.As(err, new(*pgconn.PgError)), !conn.IsClosed():
		// Nothing was sent, or the server answered with an error and so skipped the commit.
		return "", err
	}
	return "", unansweredError{err}
}

// sendStatements queues the requests of the first round trip.
func (d *database) sendStatements(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job) {
	pipeline.SendQueryParams("BEGIN", nil, nil, nil, nil)
	pipeline.SendQueryParams(timeLimitSQL, [][]byte{timeLimit(ctx)}, nil, nil, nil)
	if d.countsChanges {
		d.sendChangedRowsQuery(pipeline)
	}
	pipeline.SendPrepare("", d.Statement, nil)
	for _, j := range jobs {
		pipeline.SendQueryPrepared("", j.params, nil, nil)
	}
	if d.countsChanges {
		d.sendChangedRowsQuery(pipeline)
	}
	switch {
	case !d.usesResult:
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	case d.writes:
		pipeline.SendQueryParams(forcedTransactionIDSQL, nil, nil, nil, nil)
	default:
		pipeline.SendQueryParams(transactionIDSQL, nil, nil, nil, nil)
	}
}

// timeLimitSQL lowers statement_timeout for the transaction, unless $1 is null.
// The server then ends a slow statement before the device's time-out, so the
// device knows that it was rolled back.
const timeLimitSQL = `
	SELECT set_config('statement_timeout', $1::text, true)
	WHERE $1::text IS NOT NULL AND current_setting('statement_timeout')::interval NOT BETWEEN '1ms' AND $1::text::interval`

// timeLimit returns how long a statement may take, or nil for no limit. It
// leaves some time for the server's answer.
func timeLimit(ctx context.Context) []byte {
	deadline, ok := ctx.Deadline()
	if !ok {
		return nil
	}
	left := time.Until(deadline)
	limit := left - min(left/5, time.Second)
	return fmt.Appendf(nil, "%dms", min(max(1, limit.Milliseconds()), math.MaxInt32))
}

// commit makes the second round trip. transaction is empty if nothing was written.
func (d *database) commit(ctx context.Context, conn *pgconn.PgConn, jobs []*job, transaction string) error {
	if transaction == "" && d.mayBeLookup {
		for _, j := range jobs {
			j.answer.readOnly = true
		}
		return conn.Exec(ctx, "COMMIT").Close()
	}
	d.hasWritten.Store(true)
	if transaction != "" && d.journal != nil {
		if err := d.save(ctx, jobs, transaction); err != nil {
			return err
		}
	}
	return commitError(conn.Exec(ctx, "COMMIT").Close())
}

// commitError marks the error of a commit as unanswered if the commit may have
// succeeded. That includes a FATAL error, which can come after a successful
// commit.
func commitError(err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	rolledBack := refused && refusal.SeverityUnlocalized == "ERROR"
	if err == nil || pgconn.SafeToRetry(err) || rolledBack {
		return err
	}
	return unansweredError{err}
}

// readReplies reads the replies to [database.sendStatements], except that of
// the commit. It returns the transaction's id, if that was requested.
func (d *database) readReplies(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job, room devices.Size) (transaction string, err error) {
	for range 2 { // BEGIN and the time limit
		if _, err := reply[*pgconn.ResultReader](pipeline); err != nil {
			return "", setupError{err}
		}
	}
	var changedBefore string
	if d.countsChanges {
		changedBefore, err = firstValue(pipeline)
		if err != nil {
			return "", err
		}
	}
	if err := d.readAnswers(ctx, pipeline, jobs, room); err != nil {
		return "", err
	}
	if d.countsChanges {
		changed, err := firstValue(pipeline)
		if err != nil {
			return "", err
		}
		if err := checkChangedRows(changedBefore, changed); err != nil {
			return "", err
		}
	}
	if !d.usesResult {
		return "", nil
	}
	return firstValue(pipeline)
}

func (d *database) readAnswers(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job, room devices.Size) error {
	description, err := reply[*pgconn.StatementDescription](pipeline)
	if err == nil {
		err = d.checkStatement(description)
	}
	if err != nil {
		return setupError{err}
	}
	var size devices.Size
	for i, j := range jobs {
		if size > room {
			return batchFullError{fitted: i}
		}
		rows, err := reply[*pgconn.ResultReader](pipeline)
		if err != nil {
			return err
		}
		j.answer, err = d.readAnswer(ctx, j.message, rows)
		if err != nil {
			return err
		}
		size += j.answer.size()
	}
	return nil
}

// firstValue reads the reply to one of the device's own queries, which return
// one row. It returns "" for null.
func firstValue(pipeline *pgconn.Pipeline) (string, error) {
	rows, err := reply[*pgconn.ResultReader](pipeline)
	if err != nil {
		return "", setupError{err}
	}
	result := rows.Read()
	if result.Err != nil {
		return "", setupError{result.Err}
	}
	return string(result.Rows[0][0]), nil
}

func reply[T any](pipeline *pgconn.Pipeline) (T, error) {
	results, err := pipeline.GetResults()
	wanted, ok := results.(T)
	if err == nil && !ok {
		err = fmt.Errorf("the server sent an unexpected reply of the type %T", results)
	}
	return wanted, err
}
