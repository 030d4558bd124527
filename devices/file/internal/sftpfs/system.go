package sftpfs

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/backoff"
	"github.com/sluice-engine/sluice/internal/units"
)

// A System is one user's access to one server. All its calls share one connection.
type System struct {
	// SilenceTimeout is how long a login may take, and how long the server may send nothing while a request waits.
	SilenceTimeout time.Duration
	// LoginBackoff is the wait after a refused login. Servers ban clients that fail often.
	LoginBackoff backoff.Policy

	settings  Settings
	authority string
	sweeps    filesys.Sweeps
	tries     interruptedTries

	// lock is a channel, so that a wait for it can end with a context.
	lock chan struct{}
	conn *connection
	// refusal is the error of the last login, which is not tried again before retryAt. refusals counts those in a row.
	refusal  error
	refusals int
	retryAt  time.Time
}

// New returns a system that connects at its first use. authority is user@host or user@host:port.
func New(authority string, settings Settings) *System {
	return &System{
		SilenceTimeout: 30 * time.Second,
		LoginBackoff:   backoff.Policy{Initial: time.Minute, Max: 15 * time.Minute},
		settings:       settings,
		authority:      authority,
		lock:           make(chan struct{}, 1),
	}
}

// Open implements [filesys.System].
func (s *System) Open(ctx context.Context, path string) (filesys.Folder, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &folder{ctx: ctx, conn: conn, path: serverPath(path)}, nil
}

// serverPath converts the path of a URL, without its first slash. A path that starts with ~ is in the user's home folder.
func serverPath(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return "." + path[1:]
	}
	return "/" + path
}

// Close implements [filesys.System].
func (s *System) Close() error {
	s.lock <- struct{}{}
	defer func() { <-s.lock }()
	s.disconnect()
	return nil
}

func (s *System) disconnect() {
	if s.conn != nil {
		s.conn.close()
		s.conn = nil
	}
}

// connect returns the connection, and makes a new one if it has ended.
func (s *System) connect(ctx context.Context) (*connection, error) {
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	defer func() { <-s.lock }()
	if s.conn != nil && s.conn.endCause() == nil {
		return s.conn, nil
	}
	s.disconnect()
	if time.Now().Before(s.retryAt) {
		return nil, s.refusal
	}
	conn, refused, err := s.dial(ctx)
	if refused {
		s.refusals++
		wait := s.LoginBackoff.Step(s.refusals)
		s.retryAt = time.Now().Add(wait)
		s.refusal = fmt.Errorf("%w. Sluice waits %s before it connects again", err, units.FormatDuration(wait))
		return nil, s.refusal
	}
	if err != nil {
		return nil, err
	}
	s.refusals = 0
	s.conn = conn
	return conn, nil
}

// dial connects and signs in. refused is true if the host key or the login was refused.
func (s *System) dial(parent context.Context) (conn *connection, refused bool, err error) {
	user, address, err := parseAuthority(s.authority)
	if err != nil {
		return nil, false, err
	}
	methods, err := s.settings.authMethods()
	if err != nil {
		return nil, false, err
	}
	checkKey, known, err := s.settings.hostKeyCheck(address)
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(parent, s.SilenceTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, false, fmt.Errorf("cannot connect to %s: %w", address, withoutAddresses(err))
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()

	keyShown := make(chan struct{}, 1)
	transport, channels, requests, err := ssh.NewClientConn(socket, address, &ssh.ClientConfig{
		User:              user,
		Auth:              methods,
		HostKeyAlgorithms: hostKeyAlgorithms(known),
		HostKeyCallback: func(address string, remote net.Addr, key ssh.PublicKey) error {
			select {
			case keyShown <- struct{}{}:
			default: // the key is checked again whenever the session's keys are renewed
			}
			return checkKey(address, remote, key)
		},
	})
	signedIn := err == nil
	if signedIn {
		conn, err = newConnection(socket, ssh.NewClient(transport, channels, requests), s.SilenceTimeout)
	}
	if err == nil {
		return conn, false, nil
	}
	_ = socket.Close()
	if wrongKey, ok := errors.AsType[hostKeyError](err); ok {
		return nil, true, wrongKey
	}
	switch {
	case ctx.Err() != nil:
		return nil, false, fmt.Errorf("%s did not complete the login in time: %w", address, ctx.Err())
	case signedIn:
		return nil, false, fmt.Errorf("%s accepted the login, but did not start SFTP: %w", address, withoutAddresses(err))
	case len(keyShown) == 0:
		return nil, false, fmt.Errorf("cannot start SSH with %s: %w", address, withoutAddresses(err))
	}
	return nil, true, fmt.Errorf("%s refused the login of %s%s; check the user, and password or private_key", address, user, refusalDetail(err))
}

// refusalDetail returns what an error adds to the fact that a login was refused, in brackets, or "".
func refusalDetail(err error) string {
	text := withoutAddresses(err).Error()
	// Message 51 is the server's refusal. The package calls it unexpected if no prompt came before it.
	if strings.Contains(text, "unexpected message type 51 ") {
		return ""
	}
	return " (" + text + ")"
}

// withoutAddresses removes the local port from a network error. That port changes with each try, so
// one lasting error would look like many.
func withoutAddresses(err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New(dns.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
