package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// shapeLife is how long the source trusts what the catalog has said.
const shapeLife = time.Minute

// A shape is what the server says about a source's query.
type shape struct {
	readAt  time.Time
	columns []string
	// cursor is the name of the cursor's column. It is empty for an outbox.
	cursor string
	// cursorOID is the type of that column, and parameterOID that of $1.
	cursorOID, parameterOID uint32
	// key has the columns that identify a row. It is empty if they are not known.
	key []string
	// origin names the database, the table and the column of the cursor.
	origin string
	// written are the table and the sequence of a cursor that a sequence fills. Only
	// a transaction that writes to them can add a row late. Otherwise it is empty.
	written []uint32
	// hasNulls is true if the cursor's table is known to have rows without a cursor value.
	hasNulls bool
}

// columnSQL describes the column $2 of the table $1. Both are 0 for a computed column. It gives the name of its origin,
// the numbers of the primary key's columns, the sequence that fills it, with that sequence's cache,
// and a query that finds its nulls, if it can have any and an index makes that quick.
const columnSQL = `
	SELECT concat_ws('.', current_database(), n.nspname, c.relname, coalesce(a.attname, $3)),
	       coalesce((SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'), '{}'),
	       coalesce(s.seqrelid, 0), coalesce(s.seqcache, 1),
	       CASE WHEN NOT a.attnotnull AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = a.attnum AND indpred IS NULL)
	            THEN format('SELECT EXISTS (SELECT FROM %I.%I WHERE %I IS NULL)', n.nspname, c.relname, a.attname) ELSE '' END
	FROM (SELECT) one
	LEFT JOIN pg_class c ON c.oid = $1::oid
	LEFT JOIN pg_namespace n ON n.oid = c.relnamespace
	LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = $2::int2
	LEFT JOIN pg_sequence s ON s.seqrelid IN (
		SELECT d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.classid = 'pg_attrdef'::regclass AND d.objid = f.oid
		WHERE f.adrelid = c.oid AND f.adnum = a.attnum AND d.refclassid = 'pg_class'::regclass
		  AND pg_get_expr(f.adbin, f.adrelid) LIKE 'nextval(%'
		UNION ALL
		SELECT objid FROM pg_depend
		WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid = a.attnum AND deptype = 'i')`

// describe asks the server about the query, unless it has done so lately.
func (p *poller) describe(ctx context.Context, conn *pgx.Conn) error {
	if time.Since(p.shape.readAt) < shapeLife {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	description, err := conn.PgConn().Prepare(ctx, "", p.query.page, nil)
	if err != nil {
		return err
	}
	if err := checkColumnNames("query", description.Fields); err != nil {
		return err
	}
	s := shape{readAt: time.Now()}
	for _, field := range description.Fields {
		s.columns = append(s.columns, field.Name)
	}
	if p.ID != "" {
		id, err := findColumn(description.Fields, "id", p.ID)
		if err != nil {
			return err
		}
		s.key = []string{id.Name}
	}
	if p.Cursor != "" {
		if err := s.describeCursor(ctx, conn, description, p.Cursor); err != nil {
			return err
		}
	}
	p.shape = s
	return nil
}

func (s *shape) describeCursor(ctx context.Context, conn *pgx.Conn, description *pgconn.StatementDescription, name string) error {
	column, err := findColumn(description.Fields, "cursor", name)
	if err != nil {
		return err
	}
	if _, ok := lowestValues[column.DataTypeOID]; !ok {
		return fmt.Errorf("the cursor %s must be a number or a timestamp; text, a date or a UUID does not show which rows are new", column.Name)
	}
	s.cursor = column.Name
	s.cursorOID = column.DataTypeOID
	s.parameterOID = description.ParamOIDs[0]
	return s.readCatalog(ctx, conn, description.Fields, column)
}

// readCatalog fills in what depends on the table of the cursor's column.
func (s *shape) readCatalog(ctx context.Context, conn *pgx.Conn, fields []pgconn.FieldDescription, cursor pgconn.FieldDescription) error {
	var primaryKey []int16
	var sequence uint32
	var cache int64
	var findNulls string
	err := conn.QueryRow(ctx, columnSQL, cursor.TableOID, cursor.TableAttributeNumber, cursor.Name).
		Scan(&s.origin, &primaryKey, &sequence, &cache, &findNulls)
	if err != nil {
		return err
	}
	if cache > 1 {
		return errors.New("the cursor's sequence has a CACHE above 1, so a new row can get a lower number at any time: set CACHE 1, or read the table as an outbox")
	}
	if sequence != 0 {
		s.written = []uint32{cursor.TableOID, sequence}
	}
	if s.key == nil {
		s.key = selectedColumns(fields, cursor.TableOID, primaryKey)
	}
	if findNulls == "" {
		return nil
	}
	return conn.QueryRow(ctx, findNulls).Scan(&s.hasNulls)
}

// selectedColumns returns the names that a table's columns have in a result, or nil if one is missing.
func selectedColumns(fields []pgconn.FieldDescription, table uint32, numbers []int16) (names []string) {
	for _, number := range numbers {
		i := slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool {
			return f.TableOID == table && int(f.TableAttributeNumber) == int(number)
		})
		if i < 0 {
			return nil
		}
		names = append(names, fields[i].Name)
	}
	return names
}

// findColumn returns the column that a setting names. Letter case counts only if two columns differ in nothing else.
func findColumn(fields []pgconn.FieldDescription, setting, name string) (pgconn.FieldDescription, error) {
	i := slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return f.Name == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f pgconn.FieldDescription) bool { return strings.EqualFold(f.Name, name) })
	}
	if i < 0 {
		return pgconn.FieldDescription{}, fmt.Errorf("%s is %s, but the query gives no such column: add it after SELECT", setting, name)
	}
	return fields[i], nil
}

// sessionsSQL lists the other open transactions in the database. Unless $1 is empty, it lists only those that
// write to one of those relations. It reads pg_locks, which needs no privilege: each transaction has a lock on its
// own virtual id, and releases its locks only after its rows have become visible. Autovacuum has no user.
const sessionsSQL = `
	WITH locks AS MATERIALIZED (SELECT * FROM pg_locks),
	running AS MATERIALIZED (
		SELECT DISTINCT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), l.pid, l.virtualtransaction) AS id,
		       format('process %s of user %s', l.pid, a.usename) || coalesce(' (' || nullif(a.application_name, '') || ')', '') AS label
		FROM locks l JOIN pg_stat_activity a ON a.pid = l.pid
		WHERE a.datname = current_database() AND a.usesysid IS NOT NULL AND l.pid <> pg_backend_pid()
		  AND CASE WHEN cardinality($1::oid[]) = 0 THEN l.virtualxid = l.virtualtransaction
		           ELSE l.relation = ANY ($1) AND l.mode NOT IN ('AccessShareLock', 'RowShareLock', 'ShareUpdateExclusiveLock') END)
	SELECT id, label, false FROM running
	UNION ALL
	SELECT 'prepared ' || transaction, format('prepared transaction %L', gid), true FROM pg_prepared_xacts WHERE database = current_database()`

// openSessions lists the transactions that could add a row below a value that is already visible.
func (p *poller) openSessions(ctx context.Context, conn *pgx.Conn) (sessions, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	rows, _ := conn.Query(ctx, sessionsSQL, append([]uint32{}, p.shape.written...))
	open := sessions{}
	var s session
	_, err := pgx.ForEachRow(rows, []any{&s.id, &s.label, &s.prepared}, func() error {
		open[s.id] = s
		return nil
	})
	return open, err
}
