// Package pgtest gives tests a real PostgreSQL, with its default durability
// except under -short.
// If no server can be started the test fails: it is never skipped.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// shared is the server behind [URL]. It is package state because TestMain has
// no other way to hand something to the tests.
var shared struct {
	sync.Mutex
	inMain bool
	server *Server
	err    error
	// spare are the names of empty databases to reuse. Creating one takes longer than most tests do.
	spare []string
	// migrated are the spare databases that have tables.
	migrated []migrated
}

// Main runs a package's tests, then stops and removes the server that [URL]
// started for them, if it did. It returns the exit code:
//
//	func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
func Main(m *testing.M) int {
	shared.inMain = true
	code := m.Run()
	shared.Lock()
	defer shared.Unlock()
	if shared.server != nil {
		if err := shared.server.remove(); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			return max(code, 1)
		}
	}
	return code
}

// URL returns the address of an empty UTF-8 database on the package's shared
// server. It is gone when the test ends, even if it is still in use.
func URL(t testing.TB) string {
	t.Helper()
	admin := adminURL(t)
	name, err := takeDatabase(admin.String())
	if err != nil {
		t.Fatalf("create a test database: %v", err)
	}
	t.Cleanup(func() {
		if err := recycle(admin, name); err != nil {
			t.Errorf("empty the test database: %v", err)
		}
	})
	return addressOf(admin, name)
}

func adminURL(t testing.TB) url.URL {
	t.Helper()
	text, err := sharedURL()
	if err != nil {
		t.Fatal(err)
	}
	admin, err := url.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return *admin
}

func addressOf(server url.URL, database string) string {
	server.Path = "/" + database
	return server.String()
}

func newName() string { return "test_" + strings.ToLower(rand.Text()) }

func takeDatabase(admin string) (name string, err error) {
	shared.Lock()
	if len(shared.spare) > 0 {
		name = shared.spare[0]
		shared.spare = shared.spare[1:]
	}
	shared.Unlock()
	if name != "" {
		return name, nil
	}
	name = newName()
	return name, execute(admin, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'UTF8'")
}

const emptySQL = `
	DO $$ DECLARE name text; BEGIN
		FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_|^information_schema$' LOOP
			EXECUTE format('DROP SCHEMA %I CASCADE', name);
		END LOOP;
	END $$;
	CREATE SCHEMA public`

// recycle empties a database for reuse.
func recycle(admin url.URL, name string) error {
	next, err := detach(admin, name)
	if next == "" {
		return err
	}
	return keepEmpty(admin, next)
}

// detach renames a database, so that nothing left running by its test can connect. It returns the new name, or "" if
// it had to drop the database.
func detach(admin url.URL, name string) (next string, err error) {
	next = newName()
	err = execute(admin.String(),
		"ALTER DATABASE "+name+" ALLOW_CONNECTIONS false",
		"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+name+"'",
		"ALTER DATABASE "+name+" RENAME TO "+next,
		"ALTER DATABASE "+next+" RESET ALL",
		"ALTER DATABASE "+next+" ALLOW_CONNECTIONS true CONNECTION LIMIT -1")
	if err != nil {
		// The rename fails if a connection was being opened while the others were terminated.
		return "", execute(admin.String(), "DROP DATABASE "+name+" WITH (FORCE)")
	}
	return next, nil
}

// keepEmpty drops everything in a database, and makes it a spare one.
func keepEmpty(admin url.URL, name string) error {
	if err := execute(addressOf(admin, name), emptySQL); err != nil {
		return err
	}
	shared.Lock()
	defer shared.Unlock()
	shared.spare = append(shared.spare, name)
	return nil
}

func sharedURL() (string, error) {
	shared.Lock()
	defer shared.Unlock()
	if !shared.inMain {
		return "", errors.New("pgtest.URL needs: func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }")
	}
	if shared.server == nil && shared.err == nil {
		shared.server, shared.err = newServer()
	}
	if shared.err != nil {
		return "", shared.err
	}
	return shared.server.URL, nil
}

// execute uses its own context, because a test's context has already ended during cleanup.
func execute(address string, statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err = conn.Exec(ctx, statement); err != nil {
			break
		}
	}
	return errors.Join(err, conn.Close(ctx))
}
