package sftptest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

var (
	errRefused = errors.New("refused")
	errCut     = errors.New("cut")
)

// config returns the settings of a server that accepts the user's key.
func (s *Server) config() *ssh.ServerConfig {
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if conn.User() != s.User || !bytes.Equal(key.Marshal(), s.user.signer.PublicKey().Marshal()) {
				return nil, errRefused
			}
			return nil, nil
		},
	}
	config.AddHostKey(s.host.signer)
	config.AddHostKey(s.otherHost.signer)
	return config
}

// A listener is an SSH server that has only the SFTP subsystem.
type listener struct {
	socket      net.Listener
	connections atomic.Int32
}

// listen calls serve for each SFTP session. If that returns errCut, it closes the whole connection.
func listen(t testing.TB, config *ssh.ServerConfig, serve func(ssh.Channel) error) *listener {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	l := &listener{socket: socket}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := socket.Accept()
			if err != nil {
				return
			}
			l.connections.Add(1)
			running.Go(func() { serveConnection(ctx, conn, config, serve) })
		}
	})
	t.Cleanup(func() {
		_ = socket.Close()
		cancel()
		running.Wait()
	})
	return l
}

func (l *listener) address() string { return l.socket.Addr().String() }

func serveConnection(ctx context.Context, socket net.Conn, config *ssh.ServerConfig, serve func(ssh.Channel) error) {
	var running sync.WaitGroup
	defer running.Wait()
	defer socket.Close()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	_, channels, requests, err := ssh.NewServerConn(socket, config)
	if err != nil {
		return
	}
	running.Go(func() { ssh.DiscardRequests(requests) })
	for opening := range channels {
		channel, requests, err := opening.Accept()
		if err != nil {
			return
		}
		running.Go(func() {
			defer channel.Close()
			request := <-requests
			running.Go(func() { ssh.DiscardRequests(requests) })
			if request == nil || request.Type != "subsystem" {
				return
			}
			_ = request.Reply(true, nil)
			if errors.Is(serve(channel), errCut) {
				_ = socket.Close()
			}
		})
	}
}

func serveFiles(channel ssh.Channel) error {
	server, err := sftp.NewServer(channel)
	if err != nil {
		return err
	}
	return server.Serve()
}
