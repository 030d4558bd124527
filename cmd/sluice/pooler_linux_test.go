package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// startPgBouncer puts PgBouncer with the given settings in front of a database, and returns its URL.
func startPgBouncer(t *testing.T, d ownedDatabase, settings ...string) string {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	version, err := exec.CommandContext(t.Context(), program, "--version").Output()
	if err != nil {
		t.Fatalf("this test needs PgBouncer, which .ci/run installs: %v", err)
	}
	// From 1.21 on it can keep prepared statements, which hides its mode from a client that relies on them to fail.
	if !regexp.MustCompile(`PgBouncer 1\.(1\d|20)\b`).Match(version) {
		settings = append(settings, "max_prepared_statements = 200")
	}

	// It does not run as root, and its account must reach its own socket and the server's.
	dir, err := os.MkdirTemp("", "sluice-pgbouncer-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	server := d.admin.Config()
	info, err := os.Stat(server.Host)
	if err != nil {
		t.Fatal(err)
	}
	owner := info.Sys().(*syscall.Stat_t)
	file := filepath.Join(dir, "pgbouncer.ini")
	config := fmt.Sprintf("[databases]\npooled = host=%s port=%d dbname=%s user=%s\n[pgbouncer]\nauth_type = any\nunix_socket_dir = %s\n%s\n",
		server.Host, server.Port, d.name, d.role, dir, strings.Join(settings, "\n"))
	if err := os.WriteFile(file, []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "--quiet", file)
	cmd.Stderr = os.Stderr
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, int(owner.Uid), int(owner.Gid)); err != nil {
			t.Fatal(err)
		}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}}
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	enginetest.Eventually(t, func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "unix", filepath.Join(dir, ".s.PGSQL.6432"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return "postgres:///pooled?port=6432&user=" + d.role + "&host=" + dir
}

// openServerConnections makes a pooler in transaction mode open n server connections, and leaves them idle.
func openServerConnections(t *testing.T, url string, n int) {
	t.Helper()
	var clients []*pgx.Conn
	run := func(conn *pgx.Conn, sql string) {
		if _, err := conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	for range n {
		conn, err := pgx.Connect(t.Context(), url)
		if err != nil {
			t.Fatal(err)
		}
		run(conn, `BEGIN`)
		clients = append(clients, conn)
	}
	for _, conn := range clients {
		run(conn, `COMMIT`)
		_ = conn.Close(t.Context())
	}
}

func TestAPoolerThatSharesSessionsIsRefusedBeforeMigrating(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, c := range map[string]struct {
		settings []string
		idle     int
	}{
		"transaction mode":           {[]string{"pool_mode = transaction"}, 0},
		"one server connection":      {[]string{"pool_mode = transaction", "default_pool_size = 1"}, 1},
		"several server connections": {[]string{"pool_mode = transaction"}, 3},
		"two in rotation":            {[]string{"pool_mode = transaction", "server_round_robin = 1"}, 2},
		"statement mode":             {[]string{"pool_mode = statement"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newOwnedDatabase(t, pgtest.URL(t))
			url := startPgBouncer(t, d, c.settings...)
			openServerConnections(t, url, c.idle)
			wantRefusedStart(t, url, "pooler in transaction or statement mode", "pool_mode = session")
			start(t, nil, "migrate", "--database-url", url).wantExit(1)
			d.await(`to_regclass('sluice.migration') IS NULL`)
		})
	}
}

func TestNodesWorkThroughAPoolerInSessionMode(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	channels := manyQueues(t)
	url := startPgBouncer(t, d, "pool_mode = session", "default_pool_size = 50")
	first := serveCapped(t, nil, channels, url)
	second := serveCapped(t, nil, channels, url)
	burst(first, second)
	d.await(`NOT EXISTS ` + pgtest.WaitingSQL)
	first.kill()
	second.sendBody("after the takeover")
	second.await(counts{Processed: 1})
	d.await(`NOT EXISTS ` + pgtest.WaitingSQL)
	second.wantNoDatabaseFailure()
}

func TestANodeWorksThroughAPoolerWithFewServerConnections(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	d := newOwnedDatabase(t, pgtest.URL(t))
	p := serveCapped(t, nil, manyQueues(t), startPgBouncer(t, d, "pool_mode = session", "default_pool_size = 6")+"&connect_timeout=2")
	burst(p)
	d.await(`NOT EXISTS ` + pgtest.WaitingSQL)
	p.wantStatus(http.StatusOK, http.MethodGet, "/readyz", "")
}
