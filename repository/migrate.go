package repository

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"

	"github.com/sluice-engine/sluice/migrations"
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
	return checkSchema(ctx, config.ConnConfig)
}

// Migrate brings the database to the known version. The result has the version from before the migration.
func Migrate(ctx context.Context, url string, report Report) (Schema, error) {
	config, err := parseURL(url)
	if err != nil {
		return Schema{}, err
	}
	return migrate(ctx, config.ConnConfig, report)
}

// checkSchema checks that this program can use the database.
func checkSchema(ctx context.Context, config *pgx.ConnConfig) (s Schema, err error) {
	s.Known, err = knownVersion()
	if err != nil {
		return s, err
	}
	conn, err := dial(ctx, config)
	if err != nil {
		return s, startError(config, err)
	}
	defer Disconnect(conn)
	if err := checkPooler(ctx, conn); err != nil {
		return s, startError(config, err)
	}
	err = checkServer(ctx, conn)
	if err == nil {
		s.Found, err = readVersion(ctx, conn, s.Known)
	}
	if err != nil {
		return s, fmt.Errorf("cannot use the database at %s: %s", address(config), Cause(err))
	}
	return s, nil
}

// migrate checks the database, and runs the missing migrations. Of nodes that start together, one migrates and the
// others wait for it.
func migrate(ctx context.Context, config *pgx.ConnConfig, report Report) (Schema, error) {
	s, err := checkSchema(ctx, config)
	if err != nil || s.Found == s.Known {
		return s, err
	}
	m := newMigrator(config, s.Known, report)
	defer m.db.Close()
	if err := retryAtLimit(ctx, func() error { return m.db.PingContext(ctx) }); err != nil {
		return s, startError(config, err)
	}
	s.Found, err = m.run(ctx)
	if err != nil {
		return s, fmt.Errorf("cannot set up the schema \"sluice\" at %s: %s", address(config), Cause(err))
	}
	return s, nil
}

// knownVersion returns the version of the last migration. Their names begin with numbers of equal length.
func knownVersion() (int64, error) {
	files, err := migrations.Files.ReadDir(".")
	if err != nil {
		return 0, err
	}
	return goose.NumericComponent(files[len(files)-1].Name())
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
