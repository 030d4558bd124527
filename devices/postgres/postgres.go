package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/pgsocket"
)

const connectTimeout = 10 * time.Second

// sideEffects matches the functions that change something and may leave their transaction without an id.
var sideEffects = regexp.MustCompile(`(?i)\b(pg_notify|nextval|setval|dblink\w*)\s*\(`)

type database struct {
	Config
	// summary is the statement on one line.
	summary string
	maxBody devices.Size
	pool    *pgxpool.Pool
	// outside takes the place of pool in a rehearsal.
	outside devices.Outside
	// cut closes every socket.
	cut context.CancelFunc
	// streak is carried from one call's [batch] to the next.
	streak atomic.Int64
	// answerSize is the mean size of the last transaction's answers.
	answerSize atomic.Int64
	// usesResult says that a message depends on its statement's result. Otherwise journal is nil.
	usesResult bool
	journal    devices.Journal
	// mayBeLookup says that the result is used, and that the statement's text shows no side effect.
	mayBeLookup bool
	// hasWritten is set once such a statement has written all the same, through a function.
	hasWritten atomic.Bool
	// needsWritable makes new connections pass over the URL's read-only servers.
	needsWritable atomic.Bool
	// writes says that the statement's own text inserts, updates or deletes.
	writes      bool
	synchronous bool
	// countsChanges says that a transaction fails if it deletes a row, or updates one without mayUpdate.
	countsChanges bool
	mayUpdate     bool
}

// newDatabase returns a device with no way to its database yet.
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
	settings, err := pgxpool.ParseConfig(c.URL)
	if err != nil {
		// The driver's own error quotes the URL, and its cause does not.
		return nil, fmt.Errorf("the url cannot be used: %w", cmp.Or(errors.Unwrap(err), errors.New("an option is not valid")))
	}
	conn := settings.ConnConfig
	conn.Password = cmp.Or(string(c.Password), conn.Password)
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "sluice "+env.Channel+"/"+env.Device)
	conn.RuntimeParams["client_encoding"] = "UTF8"
	if c.Into != "" {
		// A row is read whole before it can be measured. The margin is for an error that quotes a body.
		conn.MaxProtocolMessageBodyLen = int(env.MaxBody + devices.MB)
	}

	life, cut := context.WithCancel(context.Background())
	conn.DialFunc = pgsocket.DialUntil(life, conn.DialFunc)
	d := newDatabase(c, env)
	d.cut = cut
	d.usesResult = d.Into != "" || d.NoRow == "fail" || d.NoRow == "filter"
	if d.usesResult {
		d.journal = env.Journal
	}
	code := c.code()
	d.writes = inserts.MatchString(code) || updates.MatchString(code) || deletes.MatchString(code)
	d.mayBeLookup = d.usesResult && !d.writes && !sideEffects.MatchString(code)
	d.needsWritable.Store(d.writes)
	d.preferWritable(conn)
	d.synchronous, d.countsChanges = env.Synchronous, env.Synchronous && c.Into != ""
	d.mayUpdate = mayUpdate.MatchString(code)
	if d.pool, err = pgxpool.NewWithConfig(life, settings); err != nil {
		cut()
		return nil, err
	}
	return d, nil
}

// Close ends every connection, by force if the server is silent for a second.
func (d *database) Close() error {
	defer d.cut()
	defer time.AfterFunc(time.Second, d.cut).Stop()
	d.pool.Close()
	return nil
}

// Probe has the server check the statement, and does not run it.
func (d *database) Probe(ctx context.Context) error {
	err := d.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		shape, err := conn.Conn().PgConn().Prepare(ctx, "", d.Statement, nil)
		if err != nil {
			return err
		}
		return d.fits(shape)
	})
	if err != nil {
		return explain(err)
	}
	return nil
}

// fits checks the settings against the statement as the server understands it.
func (d *database) fits(shape *pgconn.StatementDescription) error {
	if len(shape.ParamOIDs) != len(d.Params) {
		return errors.New(miscount(len(shape.ParamOIDs), len(d.Params)))
	}
	if d.Into == "" {
		return nil
	}
	if len(shape.Fields) == 0 {
		return errors.New("into is set, but the statement gives no rows: add RETURNING")
	}
	named := map[string]bool{}
	for _, field := range shape.Fields {
		if named[field.Name] {
			return fmt.Errorf("the statement gives two columns named %q: rename one with AS", field.Name)
		}
		named[field.Name] = true
	}
	return nil
}

func (d *database) Process(ctx context.Context, m *devices.Message) devices.Result {
	return d.ProcessBatch(ctx, []*devices.Message{m})[0]
}

func (*database) KeepsKeyOrder() {}
