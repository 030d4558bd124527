package pgtest

import (
	"context"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// A migrated database has Sluice's tables, without rows.
type migrated struct {
	name string
	// schema is the result of [schemaSQL] just after the migration.
	schema string
}

// schemaSQL gives a text that changes with the database's objects, privileges, statistics and list of migrations, and
// once it is large. Objects of users have oids from 16384.
const schemaSQL = `
	SELECT md5(string_agg(part, ' ' ORDER BY part)) FROM (
		SELECT concat(oid, ':', xmin, ':', reltuples) FROM pg_class WHERE oid >= 16384
		UNION ALL SELECT concat(attrelid, ':', xmin) FROM pg_attribute WHERE attrelid >= 16384
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_proc WHERE oid >= 16384
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_type WHERE oid >= 16384
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_namespace
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_trigger
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_constraint
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_event_trigger
		UNION ALL SELECT concat(oid, ':', xmin) FROM pg_publication
		UNION ALL SELECT concat(datdba, datacl) FROM pg_database WHERE datname = current_database()
		UNION ALL SELECT m::text FROM sluice.migration m
		UNION ALL SELECT (sum(pg_relation_size(oid)) > 2e6)::text FROM pg_class WHERE oid >= 16384) AS t (part)`

const deleteRowsSQL = `
	DO $$ DECLARE name text; BEGIN
		FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = 'sluice' AND tablename <> 'migration' LOOP
			EXECUTE format('DELETE FROM sluice.%I', name);
		END LOOP;
		PERFORM setval(format('sluice.%I', sequencename), start_value, false) FROM pg_sequences
		WHERE schemaname = 'sluice' AND sequencename !~ '^migration';
		PERFORM pg_stat_reset();
	END $$`

// MigratedURL is [URL] for a database that migrate has given Sluice's tables. Migrating takes longer than most tests.
// So if a test has changed nothing but rows, those are deleted, and the next test gets the same tables.
func MigratedURL(t testing.TB, migrate func(url string) error) string {
	t.Helper()
	admin := adminURL(t)
	db, err := takeMigrated(admin, migrate)
	if err != nil {
		t.Fatalf("create a test database: %v", err)
	}
	t.Cleanup(func() {
		if err := recycleMigrated(admin, db); err != nil {
			t.Errorf("empty the test database: %v", err)
		}
	})
	return addressOf(admin, db.name)
}

func takeMigrated(admin url.URL, migrate func(url string) error) (db migrated, err error) {
	shared.Lock()
	if len(shared.migrated) > 0 {
		db = shared.migrated[0]
		shared.migrated = shared.migrated[1:]
	}
	shared.Unlock()
	if db.name != "" {
		return db, nil
	}
	db.name, err = takeDatabase(admin.String())
	if err != nil {
		return db, err
	}
	if err := migrate(addressOf(admin, db.name)); err != nil {
		return db, err
	}
	db.schema, err = readSchema(addressOf(admin, db.name))
	return db, err
}

func recycleMigrated(admin url.URL, db migrated) error {
	name, err := detach(admin, db.name)
	if name == "" {
		return err
	}
	schema, err := readSchema(addressOf(admin, name))
	if err != nil || schema != db.schema {
		return keepEmpty(admin, name)
	}
	if err := execute(addressOf(admin, name), deleteRowsSQL); err != nil {
		return err
	}
	shared.Lock()
	defer shared.Unlock()
	shared.migrated = append(shared.migrated, migrated{name, schema})
	return nil
}

func readSchema(address string) (schema string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, schemaSQL).Scan(&schema)
	return schema, err
}
