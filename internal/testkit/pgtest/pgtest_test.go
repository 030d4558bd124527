package pgtest_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func TestEachDatabaseIsEmptyAndDurable(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: needs fsync, which the short tier turns off")
	}
	for _, name := range []string{"new", "used before"} {
		t.Run(name, func(t *testing.T) {
			conn := connect(t, pgtest.URL(t))
			if _, err := conn.Exec(t.Context(), "CREATE TABLE only_once (); CREATE SCHEMA once"); err != nil {
				t.Fatal(err)
			}
			for setting, want := range map[string]string{"server_encoding": "UTF8", "fsync": "on", "synchronous_commit": "on"} {
				var got string
				if err := conn.QueryRow(t.Context(), "SHOW "+setting).Scan(&got); err != nil || got != want {
					t.Errorf("%s is %q, %v; want %q", setting, got, err, want)
				}
			}
		})
	}
}

func TestDatabaseIsRemovedEvenIfInUse(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts PostgreSQL")
	}
	var url string
	t.Run("user", func(user *testing.T) {
		url = pgtest.URL(user)
		connect(t, url)
	})
	const noSuchDatabase = "3D000"
	_, err := pgx.Connect(t.Context(), url)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != noSuchDatabase {
		t.Fatalf("connecting after the cleanup: %v", err)
	}
}

func TestDedicatedServerKeepsItsDataAcrossARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts a second PostgreSQL server, twice")
	}
	server := pgtest.StartDedicated(t)
	conn := connect(t, server.URL)
	if _, err := conn.Exec(t.Context(), "CREATE TABLE kept AS SELECT 7 AS n"); err != nil {
		t.Fatal(err)
	}
	server.Stop(t)
	if conn.Ping(t.Context()) == nil {
		t.Fatal("a connection outlived the server")
	}
	server.Start(t)
	var n int
	if err := connect(t, server.URL).QueryRow(t.Context(), "SELECT n FROM kept").Scan(&n); err != nil || n != 7 {
		t.Fatalf("read %d, %v after the restart", n, err)
	}
}

func TestAMigratedDatabaseIsReusedOnlyIfItsTablesAreUnchanged(t *testing.T) {
	migrations := 0
	migrate := func(url string) error {
		migrations++
		_, err := connect(t, url).Exec(t.Context(), `
			CREATE SCHEMA sluice; CREATE TABLE sluice.migration (id int); CREATE TABLE sluice.item (id int GENERATED ALWAYS AS IDENTITY)`)
		return err
	}
	for _, step := range []struct {
		sql        string
		migrations int
	}{{"SELECT", 1}, {"ALTER TABLE sluice.item ADD note text", 1}, {"SELECT", 2}} {
		t.Run(step.sql, func(t *testing.T) {
			conn := connect(t, pgtest.MigratedURL(t, migrate))
			var id, earlier int
			err := conn.QueryRow(t.Context(), `INSERT INTO sluice.item DEFAULT VALUES RETURNING id, (SELECT count(*) FROM sluice.item)`).Scan(&id, &earlier)
			if err != nil || id != 1 || earlier != 0 || migrations != step.migrations {
				t.Errorf("after %d migrations, the first row has the id %d and follows %d others (%v)", migrations, id, earlier, err)
			}
			if _, err := conn.Exec(t.Context(), step.sql); err != nil {
				t.Fatal(err)
			}
		})
	}
}
