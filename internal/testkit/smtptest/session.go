package smtptest

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/textproto"
	"strings"
)

// A session is the state of one connection.
type session struct {
	*Server
	conn       net.Conn
	text       *textproto.Conn
	isSignedIn bool
	mail       Mail
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	c := &session{Server: s, conn: conn, text: textproto.NewConn(conn), isSignedIn: s.options.User == ""}
	if s.options.Implicit {
		c.startTLS()
	}
	reply := "220 ready"
	for c.write(reply) {
		switch {
		case strings.HasPrefix(reply, "354"):
			reply = c.receive()
			continue
		case reply == "220 go ahead":
			c.startTLS()
		}
		command, err := c.text.ReadLine()
		if err != nil {
			return
		}
		reply = c.override(command)
		if reply == "" {
			reply = c.handle(command)
		}
	}
}

func (c *session) startTLS() {
	c.text = textproto.NewConn(tls.Server(c.conn, c.options.TLS))
	c.mail.Secure = true
}

// write sends a reply, and reports whether the session goes on.
func (c *session) write(reply string) bool {
	switch reply {
	case HangUp:
		return false
	case Silence:
		_, _ = io.Copy(io.Discard, c.text.R)
		return false
	}
	return c.text.PrintfLine("%s", reply) == nil
}

func (c *session) override(command string) string {
	if c.options.Answer == nil {
		return ""
	}
	return c.options.Answer(command)
}

// handle carries out a command, and returns the reply.
func (c *session) handle(command string) string {
	verb, rest, _ := strings.Cut(command, " ")
	_, address, _ := strings.Cut(rest, "<")
	address, _, _ = strings.Cut(address, ">")
	credential := base64.StdEncoding.EncodeToString([]byte("\x00" + c.options.User + "\x00" + c.options.Password))
	switch {
	case verb == "EHLO" && c.options.TLS != nil && !c.mail.Secure:
		return "250-hello\r\n250 STARTTLS"
	case verb == "EHLO":
		return strings.Join(append([]string{"250-hello"}, c.options.Extensions...), "\r\n250-") + "\r\n250 AUTH PLAIN"
	case verb == "STARTTLS":
		return "220 go ahead"
	case verb == "AUTH" && rest == "PLAIN "+credential:
		c.isSignedIn = true
		return "235 welcome"
	case verb == "QUIT":
		return "221 bye"
	case !c.isSignedIn:
		return "535 not signed in"
	case verb == "MAIL":
		c.mail = Mail{From: address, Secure: c.mail.Secure}
	case verb == "RCPT":
		c.mail.To = append(c.mail.To, address)
	case verb == "DATA":
		return "354 go on"
	}
	return "250 ok"
}

// receive reads a mail's content, and returns the reply. It refuses a line that SMTP does not allow.
func (c *session) receive() string {
	if c.options.DropsContent {
		return HangUp
	}
	var content []byte
	isValid := true
	for {
		line, err := c.text.R.ReadBytes('\n')
		if err != nil {
			return HangUp
		}
		if string(line) == ".\r\n" {
			break
		}
		isValid = isValid && len(line) <= 1000 && bytes.IndexByte(line, '\r') == len(line)-2
		content = append(content, bytes.TrimPrefix(line, []byte("."))...)
	}
	if !isValid {
		return "554 5.6.0 a line is too long, or does not end in CRLF"
	}
	if err := c.mail.parse(content); err != nil {
		return "554 5.6.0 " + err.Error()
	}
	reply := cmp.Or(c.override("."), "250 2.0.0 queued")
	if reply[0] != '4' && reply[0] != '5' {
		c.keep(c.mail)
	}
	return reply
}
