//go:build unix

package localpg

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// homeName is the subfolder that contains the cluster and its socket. The lock
	// and the log are next to it, so that root never writes through a path which
	// the server's account controls.
	homeName   = "private-postgres"
	port       = "5432"
	socketName = ".s.PGSQL." + port
	// maxSocketPath is macOS's limit, which is the lowest.
	maxSocketPath = 103
)

// A folder is a data folder that this process owns. It has two locks, because
// a server can outlive its owner.
type folder struct {
	account account
	// owner is locked by this process alone. It contains the id of the last
	// server process that Sluice started.
	owner *os.File
	// home is inherited by every child, so it stays locked for as long as
	// any of them runs.
	home *os.File
	// serverHome is the path by which the server reaches home.
	serverHome string
	socketDir  string
}

// lockFolder creates dir if it is missing, and locks it for this process.
func lockFolder(ctx context.Context, dir string) (*folder, error) {
	dir, err := makeDir(dir)
	if err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	home := filepath.Join(dir, homeName)
	owner, err := os.OpenFile(home+".lock", os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	// An owner that was just killed takes a moment to release its lock.
	ctx, cancel := context.WithTimeoutCause(ctx, time.Second,
		fmt.Errorf("another Sluice is using %s: stop it, or choose another folder with --data", dir))
	defer cancel()
	if err := poll(ctx, func() (bool, error) { return tryLock(owner) }); err != nil {
		return nil, errors.Join(err, owner.Close())
	}
	f := &folder{owner: owner}
	if err := f.prepare(home); err != nil {
		return nil, errors.Join(err, f.release())
	}
	return f, nil
}

// makeDir creates dir, and returns its absolute path without symbolic links.
func makeDir(dir string) (string, error) {
	mode := fs.FileMode(0o700)
	if os.Geteuid() == 0 {
		mode = 0o755 // the server's account must be able to enter it
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func (f *folder) prepare(home string) (err error) {
	if f.account, err = chooseAccount(home); err != nil {
		return err
	}
	f.serverHome = home
	if err := f.account.checkAccess(filepath.Dir(home)); err != nil {
		_, statErr := os.Stat(filepath.Dir(inheritedHome))
		if inheritedHome == "" || statErr != nil {
			return fmt.Errorf("%w: choose a data folder outside it with --data", err)
		}
		f.serverHome = inheritedHome
	}
	if f.home, err = f.account.privateFolder(home); err != nil {
		return err
	}
	f.socketDir = socketDirFor(home)
	return nil
}

// socketDirFor returns home, unless its path is too long for a socket or has a comma,
// which both server and clients read as a list. Then it returns a folder in /tmp. It
// ignores TMPDIR, which may also be too long and may differ at the next start.
func socketDirFor(home string) string {
	if len(filepath.Join(home, socketName)) <= maxSocketPath && !strings.Contains(home, ",") {
		return home
	}
	sum := sha256.Sum256([]byte(home))
	return fmt.Sprintf("/tmp/sluice-%d-%x", os.Geteuid(), sum[:12])
}

// makeSocketDir returns the server's path to a private folder for its socket.
func (f *folder) makeSocketDir() (string, error) {
	if f.socketDir == f.home.Name() {
		return f.serverHome, nil
	}
	short, err := f.account.privateFolder(f.socketDir)
	if err != nil {
		return "", fmt.Errorf("make a folder for the socket: %w", err)
	}
	return f.socketDir, short.Close()
}

// url sets every parameter explicitly, so that no PG* variable can redirect the connection.
func (f *folder) url() string {
	query := url.Values{"host": {f.socketDir}, "port": {port}, "user": {"postgres"}, "sslmode": {"disable"}}
	// PostgreSQL's clients do not read + as a space.
	return "postgres:///postgres?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}

// path returns the path by which this process reaches a file in home.
func (f *folder) path(names ...string) string {
	return filepath.Join(f.home.Name(), filepath.Join(names...))
}

func (f *folder) release() error {
	var err error
	if f.home != nil {
		if f.socketDir != f.home.Name() {
			_ = syscall.Rmdir(f.socketDir) // stays if it is missing, in use or not a folder
		}
		err = f.home.Close()
	}
	return errors.Join(err, f.owner.Close())
}

func tryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, syscall.EWOULDBLOCK), errors.Is(err, syscall.EINTR):
		return false, nil
	default:
		return false, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
}
