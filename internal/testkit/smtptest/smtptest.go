// Package smtptest is a mail server on loopback, for tests.
package smtptest

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Options say what a server requires of its clients.
type Options struct {
	// TLS, unless nil, is offered by STARTTLS or, with Implicit, used from the start.
	TLS      *tls.Config
	Implicit bool
	// User, unless empty, must sign in with Password.
	User, Password string
}

// A Mail is one message that was accepted.
type Mail struct {
	*mail.Message
	To     []string
	Secure bool
}

// A Server keeps the mail that it is sent.
type Server struct {
	// Port is on 127.0.0.1.
	Port    int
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

// Mails returns what has been accepted, in order.
func (s *Server) Mails() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	text := textproto.NewConn(conn)
	m := Mail{}
	admitted := s.options.User == ""
	secure := func() {
		text = textproto.NewConn(tls.Server(conn, s.options.TLS))
		m.Secure = true
	}
	if s.options.Implicit {
		secure()
	}
	plainAuth := "PLAIN " + base64.StdEncoding.EncodeToString([]byte("\x00"+s.options.User+"\x00"+s.options.Password))
	answer := "220 ready"
	for {
		if err := text.PrintfLine("%s", answer); err != nil {
			return
		}
		if answer == "220 go ahead" {
			secure()
		}
		line, err := text.ReadLine()
		if err != nil {
			return
		}
		verb, rest, _ := strings.Cut(line, " ")
		answer = "250 ok"
		switch {
		case verb == "EHLO" && s.options.TLS != nil && !m.Secure:
			answer = "250-hello\r\n250 STARTTLS"
		case verb == "EHLO":
			answer = "250-hello\r\n250 AUTH PLAIN"
		case verb == "STARTTLS":
			answer = "220 go ahead"
		case verb == "AUTH" && rest == plainAuth:
			answer = "235 welcome"
			admitted = true
		case verb == "QUIT":
			answer = "221 bye"
		case !admitted:
			answer = "535 not signed in"
		case verb == "RCPT":
			m.To = append(m.To, strings.Trim(strings.TrimPrefix(rest, "TO:"), "<>"))
		case verb == "DATA":
			if err := s.accept(text, m); err != nil {
				answer = "554 not a message"
			}
		}
	}
}

func (s *Server) accept(text *textproto.Conn, m Mail) error {
	if err := text.PrintfLine("354 go on"); err != nil {
		return err
	}
	data, err := text.ReadDotBytes()
	if err != nil {
		return err
	}
	if m.Message, err = mail.ReadMessage(bytes.NewReader(data)); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mails = append(s.mails, m)
	return nil
}
