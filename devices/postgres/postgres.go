package postgres

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/devices"
)

// sideEffects matches the functions that change something but may not assign a
// transaction id.
var sideEffects = regexp.MustCompile(`(?i)\b(pg_notify|nextval|setval|dblink\w*)\s*\(`)

// A database is a postgres device.
type database struct {
	Config
	// summary is the statement on one line.
	summary string
	maxBody devices.Size
	connections
	// outside replaces the connections in a rehearsal. Otherwise it is nil.
	outside devices.Outside
	// streak is kept from one call to the next: see [batch].
	streak atomic.Int64
	// answerSize is the mean size of the last transaction's answers.
	answerSize atomic.Int64
	// usesResult is true if a message depends on its statement's result.
	// Otherwise journal is nil.
	usesResult bool
	journal    devices.Journal
	// mayBeLookup is true if the result is used, and the statement's text shows
	// no side effect.
	mayBeLookup bool
	// hasWritten is set once such a statement has written anyway, through a
	// function.
	hasWritten atomic.Bool
	// needsWritable makes new connections skip the URL's read-only servers.
	needsWritable atomic.Bool
	// writes is true if the statement's own text inserts, updates or deletes.
	writes      bool
	synchronous bool
	// countsChanges is true if a transaction must fail when it deletes a row, or
	// when it updates one and mayUpdate is false. See synchronous.go.
	countsChanges bool
	mayUpdate     bool
}

// newDatabase returns a device that has no connection pool yet.
func newDatabase(c Config, env devices.Env) *database {
	if c.NoRow == "" && c.Into != "" && c.Rows == "one" {
		c.NoRow = "fail"
	}
	c.MaxResult = min(c.MaxResult, env.MaxBody)
	d := &database{Config: c, summary: c.Describe(), maxBody: env.MaxBody}
	d.streak.Store(math.MaxInt32)
	return d
}

func open(c Config, env devices.Env) (devices.Processor, error) {
	settings, err := poolSettings(c.URL, c.Password, env)
	if err != nil {
		return nil, err
	}
	conn := settings.ConnConfig
	if c.Into != "" {
		// The driver reads a whole row before the device can measure it, so limit
		// that. The margin is for an error that quotes a body.
		conn.MaxProtocolMessageBodyLen = int(env.MaxBody + devices.MB)
	}

	d := newDatabase(c, env)
	d.usesResult = d.Into != "" || d.NoRow == "fail" || d.NoRow == "filter"
	if d.usesResult {
		d.journal = env.Journal
	}
	code := c.code()
	d.writes = inserts.MatchString(code) || updates.MatchString(code) || deletes.MatchString(code)
	d.mayBeLookup = d.usesResult && !d.writes && !sideEffects.MatchString(code)
	d.needsWritable.Store(d.writes)
	d.preferWritable(conn)
	d.synchronous = env.Synchronous
	d.countsChanges = env.Synchronous && c.Into != ""
	d.mayUpdate = mayUpdate.MatchString(code)
	d.connections, err = newConnections(settings)
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Probe implements [devices.Prober]. The server checks the statement, but does
// not run it.
func (d *database) Probe(ctx context.Context) error {
	err := d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		description, err := conn.Conn().PgConn().Prepare(ctx, "", d.Statement, nil)
		if err != nil {
			return err
		}
		return d.checkStatement(description)
	})
	if err != nil {
		return explain(err)
	}
	return nil
}

// checkStatement checks the settings against the server's description of the
// statement.
func (d *database) checkStatement(description *pgconn.StatementDescription) error {
	if len(description.ParamOIDs) != len(d.Params) {
		return errors.New(paramCountMismatch(len(description.ParamOIDs), len(d.Params)))
	}
	if d.Into == "" {
		return nil
	}
	if len(description.Fields) == 0 {
		return errors.New("into is set, but the statement gives no rows: add RETURNING")
	}
	return checkColumnNames("statement", description.Fields)
}

// checkColumnNames refuses a result that cannot become a JSON object. setting names its statement.
func checkColumnNames(setting string, fields []pgconn.FieldDescription) error {
	named := map[string]bool{}
	for _, field := range fields {
		if named[field.Name] {
			return fmt.Errorf("the %s gives two columns named %q: rename one with AS", setting, field.Name)
		}
		named[field.Name] = true
	}
	return nil
}

// Process implements [devices.Processor].
func (d *database) Process(ctx context.Context, m *devices.Message) devices.Result {
	return d.ProcessBatch(ctx, []*devices.Message{m})[0]
}

// KeepsKeyOrder implements [devices.KeyKeeper].
func (*database) KeepsKeyOrder() {}
