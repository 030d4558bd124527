package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/internal/dev/localpg"
)

// A Server is a PostgreSQL that a test can stop and start again.
type Server struct {
	// URL names an empty UTF-8 database, and is the same after a restart.
	URL string

	dir     string
	running *localpg.Server
}

// StartDedicated starts a server for this test alone, and removes it when the test ends.
// It does not need [Main].
func StartDedicated(t testing.TB) *Server {
	t.Helper()
	s, err := newServer()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.remove(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Stop ends every connection and shuts the server down, if it is running.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	if err := s.stop(); err != nil {
		t.Fatal(err)
	}
}

// Start brings a stopped server back on the same data.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
}

// Crash shuts the server down in immediate mode, with no checkpoint, and
// starts it again after a pause. It then has to recover from its log.
func (s *Server) Crash(pause time.Duration) error {
	files, err := filepath.Glob(filepath.Join(s.dir, "*", "*", "postmaster.pid"))
	if err != nil || len(files) != 1 {
		return fmt.Errorf("pgtest: %s has no running server", s.dir)
	}
	text, err := os.ReadFile(files[0])
	if err != nil {
		return err
	}
	var pid int
	if _, err := fmt.Sscan(string(text), &pid); err != nil {
		return err
	}
	postmaster, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	if err := postmaster.Signal(syscall.SIGQUIT); err != nil {
		return err
	}
	<-s.running.Done()
	_ = s.stop() // the unclean exit is intended
	time.Sleep(pause)
	return s.start()
}

func newServer() (*Server, error) {
	dir, err := os.MkdirTemp("", "sluice-pgtest-")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir}
	// Under root the server runs as another account, which must be able to enter the folder.
	err = os.Chmod(dir, 0o711)
	if err == nil {
		err = s.start()
	}
	if err != nil {
		return nil, errors.Join(err, s.remove())
	}
	s.URL = s.running.URL
	return s, nil
}

func (s *Server) start() (err error) {
	if s.running != nil {
		return errors.New("pgtest: the server is running already")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	// Parallel tests each bring a pool.
	settings := []string{"max_connections=300"}
	if testing.Short() {
		// Most of a short test's time goes on creating its tables, and none of them tests a power loss.
		settings = append(settings, "fsync=off")
	}
	s.running, err = localpg.Start(ctx, localpg.Options{Dir: s.dir, Settings: settings})
	return err
}

func (s *Server) stop() error {
	if s.running == nil {
		return nil
	}
	err := s.running.Close()
	s.running = nil
	return err
}

func (s *Server) remove() error { return errors.Join(s.stop(), os.RemoveAll(s.dir)) }
