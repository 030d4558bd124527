//go:build unix

package localpg

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"
)

// ownerVariable turns the test binary into a process that owns the named
// folder until its input ends.
const ownerVariable = "LOCALPG_TEST_OWNER"

func TestMain(m *testing.M) {
	dir := os.Getenv(ownerVariable)
	if dir == "" {
		goleak.VerifyTestMain(m)
		return
	}
	s, err := Start(context.Background(), Options{Dir: dir})
	if err == nil {
		fmt.Println(s.URL)
		_, err = io.Copy(io.Discard, os.Stdin)
		err = errors.Join(err, s.Close())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow: starts several PostgreSQL servers")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if err == nil || !strings.Contains(err.Error(), piece) {
			t.Fatalf("got error %v, want one with %q", err, piece)
		}
	}
}

// openDir returns a temporary folder that any account can pass through.
func openDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "localpg-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	must(t, os.Chmod(dir, 0o755))
	dir, err = filepath.EvalSymlinks(dir)
	must(t, err)
	return dir
}

func mustStart(t *testing.T, dir string, settings ...string) *Server {
	t.Helper()
	s, err := Start(t.Context(), Options{Dir: dir, Settings: settings})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

// queryValue runs the statements, and returns the first value of the last result.
func queryValue(t *testing.T, url, statements string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	must(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Mode().Perm()
}

func serverPID(t *testing.T, dir string) int {
	t.Helper()
	text, _ := readPIDFile(filepath.Join(dir, homeName, dataName, pidName))
	pid, err := strconv.Atoi(text)
	must(t, err)
	return pid
}

// The steps share one cluster, and each must leave its data as it was.
func TestClusterLifecycle(t *testing.T) {
	skipIfShort(t)
	dir := filepath.Join(openDir(t), "a b+c")
	home := filepath.Join(dir, homeName)
	must(t, os.MkdirAll(filepath.Join(home, stagingName, "left by an interrupted start"), 0o755))
	who, err := chooseAccount(home)
	must(t, err)
	must(t, os.Chown(home, who.uid, who.gid))

	first := mustStart(t, dir)
	queryValue(t, first.URL, "CREATE TABLE kept AS SELECT 'yes' AS v; SELECT 1")
	must(t, first.Close())
	must(t, first.Close())
	restart := func(t *testing.T, settings ...string) *Server {
		t.Helper()
		s := mustStart(t, dir, settings...)
		if s.URL != first.URL || queryValue(t, s.URL, "SELECT v FROM kept") != "yes" {
			t.Fatalf("%s is not the database that %s was", s.URL, first.URL)
		}
		return s
	}

	t.Run("is private and durable", func(t *testing.T) {
		must(t, os.Chmod(home, 0o777))
		s := restart(t, "listen_addresses=127.0.0.1", "work_mem=7MB")
		for setting, want := range map[string]string{"listen_addresses": "", "work_mem": "7MB", "fsync": "on", "server_encoding": "UTF8"} {
			if got := queryValue(t, s.URL, "SHOW "+setting); got != want {
				t.Errorf("%s is %q, want %q", setting, got, want)
			}
		}
		if mode := modeOf(t, home); mode != 0o700 {
			t.Errorf("the cluster's folder has mode %o", mode)
		}
		if group, err := syscall.Getpgid(serverPID(t, dir)); err != nil || group != serverPID(t, dir) {
			t.Errorf("the server does not lead its own process group: %d, %v", group, err)
		}
	})

	t.Run("has one owner, by any path", func(t *testing.T) {
		s := restart(t)
		link := filepath.Join(openDir(t), "link")
		must(t, os.Symlink(dir, link))
		_, err := Start(t.Context(), Options{Dir: link})
		wantError(t, err, "another Sluice is using "+dir)
		queryValue(t, s.URL, "SELECT 1")
	})

	t.Run("quotes the server's refusal", func(t *testing.T) {
		_, err := Start(t.Context(), Options{Dir: dir, Settings: []string{"no_such_setting=1"}})
		wantError(t, err, "no_such_setting", home+".log")
		restart(t)
	})

	t.Run("gives up with its context", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := Start(ctx, Options{Dir: dir}); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		restart(t)
	})

	t.Run("follows a killed owner", func(t *testing.T) {
		killOwner(t, dir)
		restart(t)
	})

	t.Run("dies with its owner", func(t *testing.T) {
		if runtime.GOOS != "linux" {
			t.Skip("only Linux has a parent-death signal")
		}
		killOwner(t, dir)
		folder, err := os.Open(home)
		must(t, err)
		defer folder.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		must(t, poll(ctx, func() (bool, error) { return tryLock(folder) }))
	})

	t.Run("stops an orphan", func(t *testing.T) {
		f, err := lockFolder(t.Context(), dir)
		must(t, err)
		bin, err := systemBinaries(t.Context()).find(t.Context(), f.account, anyVersion, quiet())
		must(t, err)
		c := cluster{f, bin, quiet()}
		must(t, c.waitForPrevious(t.Context()))
		orphan, err := c.serve(t.Context(), nil)
		must(t, err)
		defer orphan.Close()
		must(t, f.release())
		restart(t)
		<-orphan.Done()
	})

	t.Run("recovers from a crash whose process id is in use again", func(t *testing.T) {
		s := restart(t)
		pid := serverPID(t, dir)
		must(t, syscall.Kill(pid, syscall.SIGKILL))
		<-s.Done()
		wantError(t, s.Close(), "killed")

		bystander, err := spawn(who.command("sleep", "120"))
		must(t, err)
		defer func() { _ = bystander.stop() }()
		for _, path := range []string{home + ".lock", filepath.Join(home, dataName, pidName), filepath.Join(socketDirFor(home), socketName+".lock")} {
			text, err := os.ReadFile(path)
			must(t, err)
			must(t, os.WriteFile(path, []byte(strings.Replace(string(text), strconv.Itoa(pid), strconv.Itoa(bystander.Pid), 1)), 0o600))
		}
		restart(t)
		must(t, bystander.Signal(syscall.Signal(0)))
	})
}

// killOwner has another process start the server, and kills that process.
func killOwner(t *testing.T, dir string) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	owner := exec.Command(self)
	owner.Env = append(os.Environ(), ownerVariable+"="+dir)
	owner.Stderr = os.Stderr
	_, err = owner.StdinPipe()
	must(t, err)
	output, err := owner.StdoutPipe()
	must(t, err)
	must(t, owner.Start())
	defer func() {
		must(t, owner.Process.Kill())
		wantError(t, owner.Wait(), "killed")
	}()
	url, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	// Unwritten pages give the shutdown something to do.
	queryValue(t, strings.TrimSpace(url), "DROP TABLE IF EXISTS filler; CREATE TABLE filler AS SELECT generate_series(1, 100000); SELECT 1")
}

func TestFolderInsideAnInaccessibleFolder(t *testing.T) {
	skipIfShort(t)
	closed := openDir(t)
	must(t, os.Chmod(closed, 0o700))
	dir := filepath.Join(closed, "data")
	if os.Geteuid() == 0 && inheritedHome == "" {
		_, err := Start(t.Context(), Options{Dir: dir})
		wantError(t, err, "cannot enter "+closed)
		return
	}
	s := mustStart(t, dir)
	if got := queryValue(t, s.URL, "CREATE TABLE t AS SELECT 7 AS n; CHECKPOINT; SELECT n FROM t"); got != "7" {
		t.Errorf("read %q", got)
	}
	must(t, s.Close())
	if mode := modeOf(t, closed); mode != 0o700 {
		t.Errorf("the user's folder now has mode %o", mode)
	}
	queryValue(t, mustStart(t, dir).URL, "SELECT n FROM t")
}

func TestLongPathGetsAShortSocket(t *testing.T) {
	skipIfShort(t)
	dir := filepath.Join(openDir(t), strings.Repeat("long", 30))
	short := socketDirFor(filepath.Join(dir, homeName))
	elsewhere := openDir(t)
	must(t, os.Symlink(elsewhere, short))
	_, err := Start(t.Context(), Options{Dir: dir})
	must(t, os.Remove(short))
	wantError(t, err, short, "not a link")
	if mode := modeOf(t, elsewhere); mode != 0o755 {
		t.Errorf("the link's target now has mode %o", mode)
	}

	s := mustStart(t, dir)
	if got := queryValue(t, s.URL, "SHOW unix_socket_directories"); got != short || modeOf(t, short) != 0o700 {
		t.Errorf("the socket is in %s, and %s has mode %o", got, short, modeOf(t, short))
	}
	must(t, s.Close())
	if _, err := os.Lstat(short); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket's folder was left behind: %v", err)
	}
	if again := mustStart(t, dir); again.URL != s.URL {
		t.Errorf("the URL went from %s to %s", s.URL, again.URL)
	}
	if home := "/a,b/" + homeName; socketDirFor(home) == home {
		t.Error("a path with a comma was used for the socket")
	}
}

func TestDataThatCannotBeOpenedIsKept(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"precious", "rows", "not a whole PostgreSQL cluster"},
		{"PG_VERSION", "9.6\n", "pg_upgrade"},
		{"PG_VERSION", "99\n", "PostgreSQL 99, which wrote the data, is not installed"},
	} {
		dir := openDir(t)
		f, err := lockFolder(t.Context(), dir)
		must(t, err)
		path := f.path(dataName, c.file)
		must(t, f.release())
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(c.text), 0o600))

		_, err = startFrom(t.Context(), Options{Dir: dir, Log: quiet()}, binarySource{installed: installedServers(t.Context())})
		wantError(t, err, c.want)
		if text, err := os.ReadFile(path); err != nil || string(text) != c.text {
			t.Errorf("%s now holds %q, %v", path, text, err)
		}
	}
}
