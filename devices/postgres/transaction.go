package postgres

import (
	"context"
	"errors"
	"fmt"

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
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return setupError{err}
	}
	// The pool discards a connection that is busy or within a transaction.
	defer pooled.Release()
	conn, commitLater := pooled.Conn().PgConn(), d.Into != "" || d.NoRow == "fail" || d.journal != nil

	reading, abandon := context.WithCancel(ctx)
	defer abandon()
	pipeline := conn.StartPipeline(reading)
	pipeline.SendQueryParams("BEGIN", nil, nil, nil, nil)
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
	case !commitLater:
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	case d.journal != nil && d.writes:
		pipeline.SendQueryParams(forcedTransactionIDSQL, nil, nil, nil, nil)
	case d.journal != nil:
		pipeline.SendQueryParams(transactionIDSQL, nil, nil, nil, nil)
	}
	var transaction string
	if err = pipeline.Sync(); err == nil {
		transaction, err = d.read(ctx, pipeline, jobs, room)
	}
	if _, huge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); huge {
		err = d.tooLarge()
	}
	if errors.As(err, new(unreadError)) || errors.As(err, new(roomError)) || errors.Is(err, devices.ErrBusy) {
		abandon()
	}
	if closed := pipeline.Close(); err == nil {
		err = closed
	}

	if err == nil && transaction != "" {
		err = d.save(ctx, jobs, transaction)
	}
	if err == nil && commitLater {
		err = conn.Exec(ctx, "COMMIT").Close()
	} else if err != nil && !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // it only saves the connection
	}
	return err
}

// read takes the replies that [database.transact] has asked for, but for the
// commit's. It returns the transaction's id if the answers have to be saved.
func (d *database) read(ctx context.Context, pipeline *pgconn.Pipeline, jobs []*job, room devices.Size) (transaction string, err error) {
	if _, err := reply[*pgconn.ResultReader](pipeline); err != nil {
		return "", setupError{err}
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
	if d.journal == nil {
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
