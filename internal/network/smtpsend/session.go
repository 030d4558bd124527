package smtpsend

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strconv"
	"time"

	gomail "github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"

	"github.com/sluice-engine/sluice/devices"
)

const (
	// maxReceived limits all that a server may send on one connection.
	maxReceived = 1 << 20
	// signInTimeout limits connecting and signing in, if the context allows that long.
	signInTimeout = 5 * time.Minute
	// quitTimeout is short, because the answer to QUIT changes nothing.
	quitTimeout = time.Second
)

// SplitServer returns the two parts of HOST:PORT. ok is false for any other text.
func SplitServer(address string) (host string, port int, ok bool) {
	host, digits, _ := net.SplitHostPort(address) // both are empty after an error
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err == nil && host != "" && number != 0
}

// A session is one connection to a mail server.
type session struct {
	server devices.SMTP
	// conn is the TCP connection, and is nil until it is made. stopWatch stops the context from closing it.
	conn      net.Conn
	stopWatch func() bool
	// client is nil until the session is ready for a mail.
	client *smtp.Client
}

// open connects, starts TLS and signs in. The caller must call close, even after an error.
func (s *session) open(ctx context.Context) error {
	if s.server.User != "" && s.server.TLS == devices.NoTLS {
		return errors.New("a password is never sent without TLS")
	}
	dialer, err := gomail.NewClient(s.server.Host, s.options(ctx)...)
	if err != nil {
		return err
	}
	s.client, err = dialer.DialToSMTPClientWithContext(ctx)
	if err != nil {
		return err
	}
	// From here on only ctx limits the time.
	return s.conn.SetDeadline(time.Time{})
}

// options sets up a client whose connection is closed when ctx ends. The library itself obeys a context only
// while it dials.
func (s *session) options(ctx context.Context) []gomail.Option {
	secure := &tls.Config{ServerName: s.server.Host}
	if s.server.Authorities != nil {
		secure.RootCAs = s.server.Authorities()
	}
	dial := func(dialing context.Context, network, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialing, network, s.address())
		if err != nil {
			return nil, err
		}
		s.conn = &limitedConn{Conn: conn}
		s.stopWatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
		if s.server.TLS == devices.ImplicitTLS {
			return tls.Client(s.conn, secure), nil
		}
		return s.conn, nil
	}
	options := []gomail.Option{gomail.WithTLSConfig(secure), gomail.WithDialContextFunc(dial), gomail.WithTimeout(signInTimeout)}
	if s.server.TLS == devices.ImplicitTLS || s.server.TLS == devices.NoTLS {
		options = append(options, gomail.WithTLSPolicy(gomail.NoTLS))
	}
	if s.server.User != "" {
		options = append(options, gomail.WithUsername(s.server.User), gomail.WithPassword(s.server.Password),
			gomail.WithOpportunisticSMTPAuth(gomail.SMTPAuthPlain, gomail.SMTPAuthLogin, gomail.SMTPAuthSCRAMSHA256, gomail.SMTPAuthCramMD5))
	}
	return options
}

func (s *session) address() string {
	return net.JoinHostPort(s.server.Host, strconv.Itoa(s.server.Port))
}

// close ends the session. It returns no error, because the mail's outcome is already known.
func (s *session) close() {
	if s.conn == nil {
		return
	}
	if s.client != nil {
		_ = s.conn.SetDeadline(time.Now().Add(quitTimeout))
		_ = s.client.Quit()
	}
	s.stopWatch()
	_ = s.conn.Close()
}

// A limitedConn fails once it has read [maxReceived] bytes. The library would keep an endless reply in memory.
type limitedConn struct {
	net.Conn
	received int
}

func (c *limitedConn) Read(buffer []byte) (int, error) {
	if c.received >= maxReceived {
		return 0, errors.New("the server's replies are longer than 1MB")
	}
	n, err := c.Conn.Read(buffer)
	c.received += n
	return n, err
}
