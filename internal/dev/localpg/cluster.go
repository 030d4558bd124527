//go:build unix

package localpg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	dataName    = "data"
	stagingName = "data.new"
	pidName     = "postmaster.pid"
)

// A cluster is a locked data folder, together with the programs that can open it.
type cluster struct {
	*folder
	bin string
	log *slog.Logger
}

func start(ctx context.Context, o Options) (*Server, error) {
	return startFrom(ctx, o, systemBinaries(ctx))
}

func startFrom(ctx context.Context, o Options, from binarySource) (_ *Server, err error) {
	f, err := lockFolder(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.release())
		}
	}()
	major, err := dataVersion(f.path(dataName))
	if err != nil {
		return nil, err
	}
	c := cluster{folder: f, log: o.Log}
	if c.bin, err = from.find(ctx, f.account, major, o.Log); err != nil {
		return nil, err
	}
	if err := c.waitForPrevious(ctx); err != nil {
		return nil, err
	}
	if major == anyVersion {
		if err := c.create(ctx); err != nil {
			return nil, fmt.Errorf("create the cluster: %w", err)
		}
	}
	return c.serve(ctx, o.Settings)
}

// dataVersion returns the major version that wrote data, or anyVersion if
// there is no data yet.
func dataVersion(data string) (int, error) {
	if _, err := os.Lstat(data); errors.Is(err, fs.ErrNotExist) {
		return anyVersion, nil
	}
	text, err := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	if err != nil {
		return 0, fmt.Errorf("%s is not a whole PostgreSQL cluster: restore it, or move it away to start afresh: %w", data, err)
	}
	version := strings.TrimSpace(string(text))
	major, err := strconv.Atoi(version)
	if err != nil || major < oldestVersion {
		return 0, fmt.Errorf("%s holds data of PostgreSQL %q, and Sluice needs %d or later: upgrade it with pg_upgrade", data, version, oldestVersion)
	}
	return major, nil
}

func (c cluster) command(program string, args ...string) *exec.Cmd {
	cmd := c.account.command(filepath.Join(c.bin, program), args...)
	cmd.ExtraFiles = []*os.File{c.home}
	return cmd
}

// waitForPrevious waits until all child processes of an earlier owner have ended, and
// takes the lock that our own children inherit. It stops an earlier server that still runs.
func (c cluster) waitForPrevious(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 2*time.Minute,
		fmt.Errorf("an earlier server is still using %s: end its processes and try again", c.home.Name()))
	defer cancel()
	asked := false
	err := poll(ctx, func() (bool, error) {
		free, err := tryLock(c.home)
		if free || err != nil {
			return free, err
		}
		// The pid file is certain to name the server only while the socket accepts connections.
		if !asked && c.acceptsConnections() {
			c.log.Info("stopping a private PostgreSQL that has lost its owner", "folder", c.home.Name())
			// This fails if the server has just exited by itself. The next try of the lock shows that.
			_, _ = run(ctx, c.command("pg_ctl", "stop", "--mode=fast", "--no-wait", "-D", filepath.Join(c.serverHome, dataName)))
			asked = true
		}
		return false, nil
	})
	if err != nil {
		return err
	}
	if c.acceptsConnections() {
		return fmt.Errorf("a server that Sluice did not start is using %s: stop it and try again", c.home.Name())
	}
	return c.removeStaleLocks()
}

func (c cluster) acceptsConnections() bool {
	conn, err := net.DialTimeout("unix", filepath.Join(c.socketDir, socketName), time.Second)
	return err == nil && conn.Close() == nil
}

// removeStaleLocks removes the lock files of our last server, which is known to have
// exited. PostgreSQL would refuse to start if another process now had the same id,
// as is common in containers. The files of a server that was started by hand are kept.
func (c cluster) removeStaleLocks() error {
	last, err := io.ReadAll(io.NewSectionReader(c.owner, 0, 32))
	if err != nil {
		return err
	}
	for _, path := range []string{c.path(dataName, pidName), filepath.Join(c.socketDir, socketName+".lock")} {
		if pid, _ := readPIDFile(path); pid != "" && pid == string(last) {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// readPIDFile returns the process id and the status that a server has written, or "" for each that is missing.
func readPIDFile(path string) (pid, status string) {
	const statusLine = 7
	text, _ := os.ReadFile(path) // a missing file is treated like an empty one
	lines := strings.Split(string(text), "\n")
	if len(lines) > statusLine {
		status = strings.TrimSpace(lines[statusLine])
	}
	return lines[0], status
}

// create builds the cluster under another name and then renames it, so that an
// interrupted attempt is never mistaken for data.
func (c cluster) create(ctx context.Context) error {
	c.log.Info("creating a private PostgreSQL", "folder", c.home.Name(), "programs", c.bin)
	if err := os.RemoveAll(c.path(stagingName)); err != nil {
		return err
	}
	_, err := run(ctx, c.command("initdb", "-D", filepath.Join(c.serverHome, stagingName), "--username=postgres",
		"--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C", "--no-instructions"))
	if err != nil {
		return err
	}
	if err := os.Rename(c.path(stagingName), c.path(dataName)); err != nil {
		return err
	}
	// If a power cut undid the rename, the next start would discard real data.
	return errors.Join(c.home.Sync(), syncDir(filepath.Dir(c.home.Name())))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// serve starts the server and waits until it is ready. Only ctx limits the wait,
// because crash recovery can take any length of time.
func (c cluster) serve(ctx context.Context, settings []string) (*Server, error) {
	sockets, err := c.makeSocketDir()
	if err != nil {
		return nil, err
	}
	args := []string{"-D", filepath.Join(c.serverHome, dataName)}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	// The last value of a setting wins, so these cannot be overridden.
	args = append(args, "-c", "listen_addresses=", "-c", "unix_socket_permissions=0700", "-p", port, "-k", sockets)

	output, err := openServerLog(c.home.Name() + ".log")
	if err != nil {
		return nil, err
	}
	defer output.file.Close()
	cmd := c.command("postgres", args...)
	cmd.Stdout, cmd.Stderr = output.file, output.file
	p, err := spawn(cmd)
	if err != nil {
		return nil, err
	}
	if err := c.awaitReady(ctx, p, output); err != nil {
		_ = p.stop() // err is more useful than the exit status
		return nil, err
	}
	c.log.Debug("the private PostgreSQL is ready", "folder", c.home.Name(), "programs", c.bin, "pid", p.Pid)
	return &Server{URL: c.url(), done: p.done, stop: func() error {
		err := p.stop()
		if err != nil {
			err = fmt.Errorf("the private PostgreSQL ended with %w: %s", err, output.tail())
		}
		return errors.Join(err, c.release())
	}}, nil
}

func (c cluster) awaitReady(ctx context.Context, p *process, output serverLog) error {
	ours := strconv.Itoa(p.Pid)
	if err := c.owner.Truncate(0); err != nil {
		return err
	}
	if _, err := c.owner.WriteAt([]byte(ours), 0); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		select {
		case <-p.done:
			return false, fmt.Errorf("the server exited while starting: %s", output.tail())
		default:
			pid, status := readPIDFile(c.path(dataName, pidName))
			return pid == ours && status == "ready", nil
		}
	})
}
