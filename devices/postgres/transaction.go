package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// transact runs the jobs in one transaction, and fills in their answers.
//
// The statement is parsed anew each time, so it follows a change of the tables
// and needs nothing of a session. The commit goes in the same round trip,
// unless an answer could still fail its message.
func (d *database) transact(ctx context.Context, jobs []*job) error {
	if d.outside != nil {
		return d.rehearse(ctx, jobs)
	}
	pooled, err := d.pool.Acquire(ctx)
	if err != nil {
		return setupError{err}
	}
	// The pool discards a connection that is busy or within a transaction.
	defer pooled.Release()
	conn, commitLater := pooled.Conn().PgConn(), d.Into != "" || d.NoRow == "fail"

	reading, abandon := context.WithCancel(ctx)
	defer abandon()
	pipeline := conn.StartPipeline(reading)
	pipeline.SendQueryParams("BEGIN", nil, nil, nil, nil)
	pipeline.SendPrepare("", d.Statement, nil)
	for _, j := range jobs {
		pipeline.SendQueryPrepared("", j.params, nil, nil)
	}
	if !commitLater {
		pipeline.SendQueryParams("COMMIT", nil, nil, nil, nil)
	}
	if err = pipeline.Sync(); err == nil {
		err = d.read(pipeline, jobs)
	}
	if _, huge := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); huge {
		err = d.tooLarge()
	}
	if errors.As(err, new(unreadError)) {
		abandon()
	}
	if closed := pipeline.Close(); err == nil {
		err = closed
	}

	if err == nil && commitLater {
		err = conn.Exec(ctx, "COMMIT").Close()
	} else if err != nil && !conn.IsClosed() && conn.TxStatus() != 'I' {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // it only saves the connection
	}
	return err
}

// read takes the replies up to the last job's.
func (d *database) read(pipeline *pgconn.Pipeline, jobs []*job) error {
	if _, err := reply[*pgconn.ResultReader](pipeline); err != nil {
		return setupError{err}
	}
	shape, err := reply[*pgconn.StatementDescription](pipeline)
	if err == nil {
		err = d.fits(shape)
	}
	if err != nil {
		return setupError{err}
	}
	for _, j := range jobs {
		rows, err := reply[*pgconn.ResultReader](pipeline)
		if err != nil {
			return err
		}
		if j.answer, err = d.answerTo(j.message, rows); err != nil {
			return err
		}
	}
	return nil
}

func reply[T any](pipeline *pgconn.Pipeline) (T, error) {
	results, err := pipeline.GetResults()
	wanted, ok := results.(T)
	if err == nil && !ok {
		err = fmt.Errorf("the server answered out of turn, with %T", results)
	}
	return wanted, err
}
