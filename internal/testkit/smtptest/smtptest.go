// Package smtptest is a mail server on loopback, for tests.
package smtptest

import (
	"crypto/tls"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/devices"
)

// Options say what a server requires of its clients, and how it misbehaves.
type Options struct {
	// TLS, unless nil, is offered by STARTTLS or, with Implicit, used from the start.
	TLS      *tls.Config
	Implicit bool
	// User, unless empty, must sign in with Password.
	User, Password string
	// Extensions are announced in addition to AUTH, such as "SIZE 1000".
	Extensions []string
	// DropsContent closes the connection where the content of a mail begins.
	DropsContent bool
	// Answer, unless nil, gets each command, such as "RCPT TO:<a@example.com>", and "." for the end of a mail.
	// It returns a reply, [HangUp], [Silence], or "" for the usual reply. Only a 4xx or 5xx makes the server drop a mail.
	Answer func(command string) string
}

// Results of [Options.Answer] that are not replies.
const (
	// HangUp closes the connection.
	HangUp = "hang up"
	// Silence waits until the client closes it.
	Silence = "silence"
)

// A Server keeps the mail that it is sent.
type Server struct {
	// Port is on 127.0.0.1, and Address is both as HOST:PORT.
	Port    int
	Address string
	options Options

	mu    sync.Mutex
	mails []Mail
}

// Start runs a server until the test ends.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Port: listener.Addr().(*net.TCPAddr).Port, options: o}
	s.Address = "127.0.0.1:" + strconv.Itoa(s.Port)
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { s.serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return s
}

// SMTP returns the settings for a server without TLS, with sluice@example.com as the sender.
func (s *Server) SMTP() devices.SMTP {
	return devices.SMTP{Host: "127.0.0.1", Port: s.Port, TLS: devices.NoTLS, From: "sluice@example.com"}
}

// Mails returns what has been accepted, in order.
func (s *Server) Mails() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

func (s *Server) keep(m Mail) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mails = append(s.mails, m)
}
