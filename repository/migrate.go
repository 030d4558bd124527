package repository

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/sluice-engine/sluice/migrations"
)

// migrate applies what is missing of the schema. Nodes that start together
// take turns.
func migrate(ctx context.Context, config *pgx.ConnConfig) error {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return fmt.Errorf("cannot reach the database at %s: %s; check the database URL, and that PostgreSQL is running", address(config), Cause(err))
	}
	defer conn.Close(ctx)
	if err := checkServer(ctx, conn); err != nil {
		return fmt.Errorf("cannot use the database at %s: %w", address(config), err)
	}
	if err := applyMigrations(ctx, conn, config); err != nil {
		return fmt.Errorf("cannot set up the schema \"sluice\" at %s: %w", address(config), err)
	}
	return nil
}

func checkServer(ctx context.Context, conn *pgx.Conn) error {
	var version int
	var encoding string
	err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding')`).Scan(&version, &encoding)
	switch {
	case err != nil:
		return err
	case version < 150000:
		return fmt.Errorf("it runs PostgreSQL %d, and Sluice needs 15 or later", version/10000)
	case encoding != "UTF8":
		return fmt.Errorf("its encoding is %s; create a database with ENCODING 'UTF8'", encoding)
	}
	return nil
}

func applyMigrations(ctx context.Context, conn *pgx.Conn, config *pgx.ConnConfig) error {
	// CREATE SCHEMA IF NOT EXISTS would ask for a right that the owner of an existing schema need not have.
	err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1, 0)`, lockSchema); err != nil {
			return err
		}
		var exists bool
		if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sluice')`).Scan(&exists); err != nil || exists {
			return err
		}
		_, err := tx.Exec(ctx, `CREATE SCHEMA sluice`)
		return err
	})
	if err != nil {
		return err
	}

	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(lockSchema), lock.WithLockTimeout(1, 600))
	if err != nil {
		return err
	}
	db := stdlib.OpenDB(*config)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files,
		goose.WithSessionLocker(locker), goose.WithTableName("sluice.migration"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("a newer Sluice has brought it to version %d, and this one knows only %d; upgrade Sluice", current, known)
	}
	// A dump restored into another cluster brings horizons from the old one's transaction ids.
	_, err = conn.Exec(ctx, `UPDATE sluice.total SET horizon = '0' WHERE horizon > pg_snapshot_xmax(pg_current_snapshot())`)
	return err
}
