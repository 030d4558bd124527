package sftpfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxCallTime ends a call in which the server keeps sending, such as an endless listing.
const maxCallTime = 15 * time.Minute

var errConnectionLost = errors.New("the connection to the server was lost")

// A connection is one SSH connection with one SFTP session.
type connection struct {
	socket         net.Conn
	ssh            *ssh.Client
	client         *sftp.Client
	silenceTimeout time.Duration
	// heardAt is when SFTP bytes last arrived, as the time since began. SSH's keep-alive messages do not count.
	began   time.Time
	heardAt atomic.Int64
	// cause is why the connection has ended, or nil.
	cause atomic.Pointer[error]
	// stopped is closed when the SFTP client has ended.
	stopped chan struct{}
}

// newConnection starts SFTP after the login. After an error, the caller must close the socket.
func newConnection(socket net.Conn, client *ssh.Client, silenceTimeout time.Duration) (*connection, error) {
	c := &connection{
		socket:         socket,
		ssh:            client,
		silenceTimeout: silenceTimeout,
		began:          time.Now(),
		stopped:        make(chan struct{}),
	}
	session, err := c.ssh.NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := session.RequestSubsystem("sftp"); err != nil {
		return nil, err
	}
	p := pipe{c, out, in}
	c.client, err = sftp.NewClientPipe(p, p, sftp.UseConcurrentWrites(true))
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(c.stopped)
		_ = c.client.Wait()
		c.end(errConnectionLost)
	}()
	return c, nil
}

// A pipe carries the SFTP session of a connection.
type pipe struct {
	conn *connection
	out  io.Reader
	in   io.Writer
}

func (p pipe) Read(data []byte) (int, error) {
	n, err := p.out.Read(data)
	p.conn.heardAt.Store(int64(time.Since(p.conn.began)))
	return n, err
}

// Write never returns [io.EOF], as a closed SSH channel does. It would be taken for the end of a file or listing.
func (p pipe) Write(data []byte) (int, error) {
	n, err := p.in.Write(data)
	if err != nil {
		return n, errConnectionLost
	}
	return n, nil
}

func (p pipe) Close() error {
	p.conn.end(errConnectionLost)
	return nil
}

// end closes the socket, which makes all requests fail. The first cause is kept.
func (c *connection) end(cause error) {
	c.cause.CompareAndSwap(nil, &cause)
	_ = c.socket.Close()
}

func (c *connection) endCause() error {
	if cause := c.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// close ends the connection, and waits for its goroutines.
func (c *connection) close() {
	c.end(errConnectionLost)
	<-c.stopped
	_ = c.ssh.Wait()
}

// An outageError is an error that is not the server's answer to a request.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

func isOutage(err error) bool {
	_, is := errors.AsType[outageError](err)
	return is
}

// call makes requests within the time limits. Its error is either the server's answer or an [outageError].
func (c *connection) call(ctx context.Context, requests func(*sftp.Client) error) error {
	if err := errors.Join(ctx.Err(), c.endCause()); err != nil {
		return outageError{err}
	}
	stopWatching := c.watch(ctx)
	err := requests(c.client)
	stopWatching()
	if err == nil || isAnswer(err) {
		return err
	}
	c.end(fmt.Errorf("%w: %w", errConnectionLost, err))
	return outageError{c.endCause()}
}

// watch ends the connection if ctx ends or a time limit passes before stop is called.
func (c *connection) watch(ctx context.Context) (stop func()) {
	began := time.Since(c.began)
	finished := make(chan struct{})
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		timer := time.NewTimer(c.silenceTimeout)
		defer timer.Stop()
		for {
			select {
			case <-finished:
				return
			case <-ctx.Done():
				c.end(fmt.Errorf("the connection was closed while a request had no answer: %w", ctx.Err()))
				return
			case <-timer.C:
			}
			now := time.Since(c.began)
			silence := now - max(began, time.Duration(c.heardAt.Load()))
			switch {
			case silence >= c.silenceTimeout:
				c.end(fmt.Errorf("the server has not answered for %s", units.FormatDuration(c.silenceTimeout)))
				return
			case now-began >= maxCallTime:
				c.end(fmt.Errorf("the server has not finished one answer in %s", units.FormatDuration(maxCallTime)))
				return
			}
			timer.Reset(c.silenceTimeout - silence)
		}
	}()
	return func() {
		close(finished)
		<-stopped
	}
}

// isAnswer reports whether an error is what a working server says about a path.
func isAnswer(err error) bool {
	if status, ok := errors.AsType[*sftp.StatusError](err); ok {
		return status.FxCode() != sftp.ErrSSHFxNoConnection && status.FxCode() != sftp.ErrSSHFxConnectionLost
	}
	return errors.Is(err, io.EOF) ||
		errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, fs.ErrPermission) ||
		errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, filesys.ErrNotRegular)
}

func hasStatus(err, code error) bool {
	status, ok := errors.AsType[*sftp.StatusError](err)
	return ok && errors.Is(status.FxCode(), code)
}
