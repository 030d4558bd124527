package sftptest

import (
	"encoding/binary"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
)

// A Fault is what a [Proxy] does to a request.
type Fault int

// The faults.
const (
	None Fault = iota
	// CutRequest closes the connection before the server gets the request.
	CutRequest
	// CutAnswer closes the connection after the server has acted on the request.
	CutAnswer
	// Hang drops the request, and leaves the connection open.
	Hang
	// Deny answers "permission denied".
	Deny
	// Fail answers with the general error, as a server with a full disk does.
	Fail
)

// A Request is one request of the SFTP protocol.
type Request struct {
	// Op is a word such as open, read, write, readdir, lstat or rename. A posix-rename is a rename too.
	Op string
	// Path is the request's first path, or its handle.
	Path string
}

// Options make a [Proxy] behave like another kind of server.
type Options struct {
	// Password is accepted in place of the user's key. With Interactive, that is so only by keyboard-interactive.
	Password    string
	Interactive bool
	// NoExtensions hides the server's extensions, such as posix-rename and fsync.
	NoExtensions bool
	// MaxRead limits the bytes in the answer to a read.
	MaxRead uint32
}

// A Proxy is an SFTP server that passes each request to another, and injects faults.
type Proxy struct {
	// Server has the proxy's address.
	Server
	options   Options
	upstream  *ssh.Client
	listener  *listener
	intercept atomic.Pointer[func(Request) Fault]
	// interceptMu is locked during a call of intercept.
	interceptMu sync.Mutex
}

// Proxy returns a proxy in front of the server.
func (s *Server) Proxy(t testing.TB, o Options) *Proxy {
	t.Helper()
	p := &Proxy{Server: *s, options: o, upstream: s.Dial(t)}
	config := s.config()
	checkPassword := func(password string) error {
		if password != o.Password {
			return errRefused
		}
		return nil
	}
	switch {
	case o.Interactive:
		config.PublicKeyCallback = nil
		config.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, err := ask("", "", []string{"Password: "}, []bool{false})
			if err != nil {
				return nil, err
			}
			return nil, checkPassword(answers[0])
		}
	case o.Password != "":
		config.PublicKeyCallback = nil
		config.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return nil, checkPassword(string(password))
		}
		// OpenSSH without PAM also offers this method, and then refuses it without a prompt.
		config.KeyboardInteractiveCallback = func(ssh.ConnMetadata, ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			return nil, errRefused
		}
	}
	p.listener = listen(t, config, p.relay)
	p.Address = p.listener.address()
	return p
}

// Intercept sets the function that chooses each request's fault, or removes it with nil. It gets one request at a time.
func (p *Proxy) Intercept(choose func(Request) Fault) { p.intercept.Store(&choose) }

// Connections counts the connections so far.
func (p *Proxy) Connections() int { return int(p.listener.connections.Load()) }

func (p *Proxy) faultOf(packet []byte) Fault {
	choose := p.intercept.Load()
	if choose == nil || *choose == nil || packet[0] == typeInit {
		return None
	}
	p.interceptMu.Lock()
	defer p.interceptMu.Unlock()
	return (*choose)(parseRequest(packet))
}

// relay returns when either side ends, or at a cut. The server has then acted on every request that it got.
func (p *Proxy) relay(client ssh.Channel) error {
	server, requests, err := p.upstream.OpenChannel("session", nil)
	if err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	defer server.Close()
	running.Go(func() { ssh.DiscardRequests(requests) })
	if _, err := server.SendRequest("subsystem", true, ssh.Marshal(struct{ Name string }{"sftp"})); err != nil {
		return err
	}
	// One request at a time makes the place of a fault exact.
	for {
		request, err := readPacket(client)
		if err != nil {
			return err
		}
		fault := p.faultOf(request)
		var answer []byte
		switch fault {
		case CutRequest:
			return errCut
		case Hang:
			continue
		case Deny:
			answer = statusAnswer(request, statusDenied)
		case Fail:
			answer = statusAnswer(request, statusFailure)
		default:
			answer, err = p.exchange(server, request)
		}
		if err != nil || fault == CutAnswer || writePacket(client, answer) != nil {
			return errCut
		}
	}
}

func (p *Proxy) exchange(server io.ReadWriter, request []byte) ([]byte, error) {
	if request[0] == typeRead && p.options.MaxRead > 0 {
		length := request[len(request)-4:]
		binary.BigEndian.PutUint32(length, min(binary.BigEndian.Uint32(length), p.options.MaxRead))
	}
	if err := writePacket(server, request); err != nil {
		return nil, err
	}
	answer, err := readPacket(server)
	if err == nil && request[0] == typeInit && p.options.NoExtensions {
		answer = answer[:headerSize]
	}
	return answer, err
}
