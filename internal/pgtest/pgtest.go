// Package pgtest gives tests a real PostgreSQL, with its default durability.
// Where none can be started the test fails: it is never skipped.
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

// URL returns the address of a new, empty UTF-8 database on the package's
// shared server. It is dropped when the test ends, even if it is still in use.
func URL(t testing.TB) string {
	t.Helper()
	admin, err := sharedURL()
	if err != nil {
		t.Fatal(err)
	}
	address, err := url.Parse(admin)
	if err != nil {
		t.Fatal(err)
	}
	name := "test_" + strings.ToLower(rand.Text())
	if err := execute(admin, "CREATE DATABASE "+name+" TEMPLATE template0 ENCODING 'UTF8'"); err != nil {
		t.Fatalf("create a test database: %v", err)
	}
	t.Cleanup(func() {
		if err := execute(admin, "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			t.Errorf("drop the test database: %v", err)
		}
	})
	address.Path = "/" + name
	return address.String()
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

// execute has a context of its own, since a test's has ended by its cleanup.
func execute(address, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
