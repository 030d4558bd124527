package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/units"
)

const (
	// A commit has at most maxCommitRows rows, or the first to reach maxCommitBytes.
	maxCommitRows  = 5000
	maxCommitBytes = 8 * devices.MB
	// maxOpenWait is how long the source waits for its queue while it has a statement or a transaction open.
	maxOpenWait = time.Minute
)

// A poller has what the two forms of postgres-poll share. Only Run uses its shape and hidesLargeRows.
type poller struct {
	PollConfig
	connections
	*poll.Loop
	env   devices.Env
	query pollQuery
	shape shape
	// hidesLargeRows is set once a row was too large to read. From then on the server leaves out the values of such rows.
	hidesLargeRows bool
}

func openPoller(c PollConfig, env devices.Env) (devices.Source, error) {
	query, err := parseQuery(c.Query)
	if err != nil {
		return nil, err
	}
	times, err := c.Times(time.Second)
	if err != nil {
		return nil, err
	}
	settings, err := poolSettings(c.URL, c.Password, env)
	if err != nil {
		return nil, err
	}
	conn := settings.ConnConfig
	// A standby cannot see the transactions that are open on its primary.
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	// This mode keeps no prepared statements, so it works through a connection pooler.
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn.RuntimeParams["DateStyle"] = "ISO"
	// The driver reads a whole row before the source can measure it, so limit that.
	conn.MaxProtocolMessageBodyLen = int(env.MaxBody + devices.MB)
	settings.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		if !hasNoEncoding(conn) {
			return nil
		}
		// Otherwise one row that is not UTF-8 would make the whole query fail.
		return conn.PgConn().Exec(ctx, "SET client_encoding = SQL_ASCII").Close()
	}

	p := &poller{PollConfig: c, Loop: poll.NewLoop(env, times), env: env, query: query}
	p.connections, err = newConnections(settings)
	if err != nil {
		return nil, err
	}
	if c.Cursor == "" {
		return &outboxPoller{poller: p}, nil
	}
	return &cursorPoller{poller: p}, nil
}

// hasNoEncoding reports whether the database stores any bytes as text.
func hasNoEncoding(conn *pgx.Conn) bool {
	return conn.PgConn().ParameterStatus("server_encoding") == "SQL_ASCII"
}

// A connectedStep is a [poll.Step] that has a connection, and whose poller has a shape.
type connectedStep func(ctx context.Context, conn *pgx.Conn, due bool) (poll.Result, error)

// connected returns a step that connects for the given one, and rewords its errors.
func (p *poller) connected(step connectedStep) poll.Step {
	return func(ctx context.Context, due bool) (poll.Result, error) {
		result, err := p.runStep(ctx, step, due)
		if err == nil {
			return result, nil
		}
		p.shape = shape{}
		switch {
		case errors.As(err, new(*pgproto3.ExceededMaxBodyLenErr)) && !p.hidesLargeRows:
			p.hidesLargeRows = true
			result.More = true
			return result, nil
		case errors.Is(err, pgconn.ErrStandbyConnection):
			return result, errors.New("the database is a standby, which cannot show whether a row is still to come: set url to the primary")
		case errors.As(err, new(queueError)):
			return result, err
		case errors.As(err, new(afterStoreError)):
			return result, fmt.Errorf("after_store: %w", explain(err))
		case errors.Is(err, context.DeadlineExceeded):
			return result, fmt.Errorf("the database did not answer within %s; check that the query can use an index", units.FormatDuration(p.Timeout))
		}
		return result, explain(err)
	}
}

func (p *poller) runStep(ctx context.Context, step connectedStep, due bool) (poll.Result, error) {
	connecting, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	conn, err := p.pool.Acquire(connecting)
	if errors.Is(err, context.DeadlineExceeded) {
		return poll.Result{}, errors.New("the database cannot be reached: timed out")
	}
	if err != nil {
		return poll.Result{}, err
	}
	defer conn.Release()
	if err := p.describe(ctx, conn.Conn()); err != nil {
		return poll.Result{}, err
	}
	return step(ctx, conn.Conn(), due)
}

// A queueError comes from the channel, and not from the source's database.
type queueError struct{ error }

func (e queueError) Unwrap() error { return e.error }

// A rowBatch is the rows that go into the next commit.
type rowBatch struct {
	items []*poll.Item
	size  devices.Size
}

func (b *rowBatch) add(item *poll.Item) {
	b.items = append(b.items, item)
	b.size += devices.Size(len(item.Body))
}

func (b *rowBatch) isFull() bool { return len(b.items) >= maxCommitRows || b.size >= maxCommitBytes }

// store emits the rows, and returns how many are new.
func (b *rowBatch) store(ctx context.Context, emit devices.Emit, hold devices.Hold) (int, error) {
	hold.Resize(b.size)
	found, err := poll.Store(ctx, emit, b.items)
	if err != nil {
		return found, queueError{err}
	}
	return found, nil
}
