package repository

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/sluice-engine/sluice/migrations"
	"github.com/sluice-engine/sluice/repository/internal/fragment"
)

// A Schema is the state of Sluice's tables in a database.
type Schema struct {
	// Found is the database's version, or 0 if it has no tables yet. Known is this program's.
	Found, Known int64
}

// CheckSchema reads the database's version, and changes nothing. A version from a newer Sluice is an error.
func CheckSchema(ctx context.Context, url string) (Schema, error) {
	config, err := parseURL(url)
	if err != nil {
		return Schema{}, err
	}
	return checkAndMigrate(ctx, config.ConnConfig, false)
}

// Migrate brings the database to the known version. The result has the version from before the migration.
func Migrate(ctx context.Context, url string) (Schema, error) {
	config, err := parseURL(url)
	if err != nil {
		return Schema{}, err
	}
	return checkAndMigrate(ctx, config.ConnConfig, true)
}

// checkAndMigrate checks that this program can use the database. If apply is set, it then runs the missing migrations.
// Nodes that start together migrate one after another.
func checkAndMigrate(ctx context.Context, config *pgx.ConnConfig, apply bool) (s Schema, err error) {
	conn, err := dial(ctx, config)
	if err != nil {
		return s, startError(config, err)
	}
	defer Disconnect(conn)
	if err := checkPooler(ctx, conn); err != nil {
		return s, startError(config, err)
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(applySettings))
	defer db.Close()
	provider, err := newProvider(db)
	if err != nil {
		return s, err
	}
	sources := provider.ListSources()
	s.Known = sources[len(sources)-1].Version

	err = checkServer(ctx, conn)
	if err == nil {
		s.Found, err = readVersion(ctx, conn, s.Known)
	}
	if err != nil {
		return s, fmt.Errorf("cannot use the database at %s: %s", address(config), Cause(err))
	}
	if !apply || s.Found == s.Known {
		return s, nil
	}
	if err := retryAtLimit(ctx, func() error { return db.PingContext(ctx) }); err != nil {
		return s, startError(config, err)
	}
	err = createSchema(ctx, conn)
	if err == nil {
		_, err = provider.Up(ctx)
	}
	if err == nil {
		// A newer Sluice may have migrated the database meanwhile.
		_, err = readVersion(ctx, conn, s.Known)
	}
	if err != nil {
		return s, fmt.Errorf("cannot set up the schema \"sluice\" at %s: %s", address(config), Cause(err))
	}
	return s, nil
}

// checkServer checks the server's version and encoding, and then applies the base settings.
func checkServer(ctx context.Context, conn *pgx.Conn) error {
	results, err := execBeforeSettings(ctx, conn, `SELECT current_setting('server_version_num')::int / 10000,
		current_setting('server_encoding')`)
	if err != nil {
		return err
	}
	row := results[0].Rows[0]
	version, err := strconv.Atoi(string(row[0]))
	encoding := string(row[1])
	switch {
	case err != nil:
		return err
	case version < 15:
		return fmt.Errorf("it runs PostgreSQL %d, and Sluice needs 15 or later", version)
	case encoding != "UTF8":
		return fmt.Errorf("its encoding is %s; create a database with ENCODING 'UTF8'", encoding)
	}
	return applySettings(ctx, conn)
}

// readVersion returns the schema's version, or 0 if there are no tables. It does not ask goose, which would create its
// table.
func readVersion(ctx context.Context, conn *pgx.Conn, known int64) (version int64, err error) {
	var exists bool
	err = conn.QueryRow(ctx, `SELECT to_regclass('sluice.migration') IS NOT NULL`).Scan(&exists)
	if err != nil || !exists {
		return 0, err
	}
	if err := conn.QueryRow(ctx, `SELECT coalesce(max(version_id), 0) FROM sluice.migration`).Scan(&version); err != nil {
		return 0, err
	}
	if version > known {
		return version, fmt.Errorf("a newer Sluice has brought it to version %d, and this one knows only %d; "+
			"upgrade Sluice, or restore a backup from before the upgrade", version, known)
	}
	return version, nil
}

// createSchema creates the schema if it does not exist. It checks first, because CREATE SCHEMA IF NOT EXISTS needs a
// privilege that the owner of an existing schema may not have.
func createSchema(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, fragment.LockSchema); err != nil {
			return err
		}
		var exists bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sluice')`).Scan(&exists)
		if err != nil || exists {
			return err
		}
		_, err = tx.Exec(ctx, `CREATE SCHEMA sluice`)
		return err
	})
}

func newProvider(db *sql.DB) (*goose.Provider, error) {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(fragment.LockSchema), lock.WithLockTimeout(1, 600))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectPostgres, db, migrations.Files,
		goose.WithSessionLocker(locker), goose.WithTableName("sluice.migration"), goose.WithDisableGlobalRegistry(true))
}
