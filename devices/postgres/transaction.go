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
// The statement is parsed anew each time, so it follows a change of the tables
// and needs nothing of a session. The commit goes in the same round trip,
// unless an answer could still fail its message, or has to be saved first.
// It fails with a [roomError] if the answers before the last come to more than room.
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

	transaction, err := d.exchange(ctx, conn, jobs, room)
	if err == nil && d.usesResult {
		err = d.commit(ctx, conn, jobs, transaction)
	}
	if startsLate && hasCode(err, codeCancelled) {
		err = setupError{err} // the wait for a connection has used the statement's time
	}
	if hasCode(err, codeReadOnly) {
		d.leaveReadOnlyServer()
	}
	if err != nil && !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // it only saves the connection
	}
	return err
}

// exchange makes the first round trip. It returns the transaction's id, if that is still open and has written.
func (d *database) exchange(ctx context.Context, conn *pgconn.PgConn, jobs []*job, room devices.Size) (transaction string, err error) {
	reading, abandon := context.WithCancel(ctx)
	defer abandon()
	pipeline := conn.StartPipeline(reading)
	d.ask(ctx, pipeline, jobs)
	err = pipeline.Sync()
	if err == nil {
		transaction, err = d.read(ctx, pipeline, jobs, room)
	}
	if _, huge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); huge {
		err = d.tooLarge()
	}
	if errors.As(err, new(unreadError)) || errors.As(err, new(roomError)) || errors.Is(err, devices.ErrBusy) {
		abandon()
	}
	closeErr := pipeline.Close()

	switch {
	case d.usesResult:
		return transaction, cmp.Or(err, closeErr)
	case err == nil:
		return "", commitError(closeErr)
	case errors.As(err, new(*pgconn.PgError)), !conn.IsClosed():
		return "", err // nothing was sent, or the server has answered with an error, after which it skips the commit
	}
	return "", unansweredError{err}
}

// ask queues the requests of the first round trip.
func (d *database) ask(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job) {
	pipeline.SendQueryParams("BEGIN", nil, nil, nil, nil)
	pipeline.SendQueryParams(timeLimitSQL, [][]byte{timeLimit(ctx)}, nil, nil, nil)
	if d.countsChanges {
		d.askChangedRows(pipeline)
	}
	pipeline.SendPrepare("", d.Statement, nil)
	for _, j := range jobs {
		pipeline.SendQueryPrepared("", j.params, nil, nil)
	}
	if d.countsChanges {
		d.askChangedRows(pipeline)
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

// timeLimitSQL lowers statement_timeout for the transaction, unless $1 is null. The server
// then ends a slow statement before the device's time-out, and says that it is rolled back.
const timeLimitSQL = `
	SELECT set_config('statement_timeout', $1::text, true)
	WHERE $1::text IS NOT NULL AND current_setting('statement_timeout')::interval NOT BETWEEN '1ms' AND $1::text::interval`

// timeLimit returns the time that a statement may take, which leaves some for the server's answer, or nil.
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

// commitError marks the error of a commit that may have been carried out. A fatal error can follow one that was.
func commitError(err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if err == nil || pgconn.SafeToRetry(err) || refused && refusal.SeverityUnlocalized == "ERROR" {
		return err
	}
	return unansweredError{err}
}

// read takes the replies that [database.ask] has asked for, but for the commit's. It returns the transaction's id, if that was asked for.
func (d *database) read(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job, room devices.Size) (transaction string, err error) {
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
	shape, err := reply[*pgconn.StatementDescription](pipeline)
	if err == nil {
		err = d.fits(shape)
	}
	if err != nil {
		return setupError{err}
	}
	var size devices.Size
	for i, j := range jobs {
		if size > room {
			return roomError{fitted: i}
		}
		rows, err := reply[*pgconn.ResultReader](pipeline)
		if err != nil {
			return err
		}
		if j.answer, err = d.answerTo(ctx, j.message, rows); err != nil {
			return err
		}
		size += j.answer.size()
	}
	return nil
}

// firstValue reads the reply to one of the device's own queries, which give one row. Null is empty.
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
		err = fmt.Errorf("the server answered out of turn, with %T", results)
	}
	return wanted, err
}
