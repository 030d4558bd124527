// Package sftptest gives tests an SFTP server on loopback, whose files are in a local folder.
// It is the server of github.com/pkg/sftp, unless SLUICE_TEST_SSHD has the path of OpenSSH's sshd.
//
// A server in this process has one goroutine that accepts connections, and several for each
// connection. The cleanup of the test closes the connections and waits for them.
package sftptest

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
)

// SSHDVariable names the environment variable that has the path of sshd.
const SSHDVariable = "SLUICE_TEST_SSHD"

// A Server is an SFTP server that lasts as long as its test.
type Server struct {
	// Dir is an empty local folder. The server sees it at the same path.
	Dir string
	// Address is the host and port.
	Address string
	User    string
	// PrivateKey is the text of the user's key.
	PrivateKey string
	// HostKeys are the server's keys, as in an authorized_keys file: an Ed25519 key, and an ECDSA key
	// that a client gets unless it asks for the first.
	HostKeys []string

	user, host, otherHost key
}

// Start returns a server that accepts the user's private key.
func Start(t testing.TB) *Server {
	t.Helper()
	_, user, err := ed25519.GenerateKey(nil)
	must(t, err)
	_, host, err := ed25519.GenerateKey(nil)
	must(t, err)
	otherHost, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	s := &Server{Dir: t.TempDir(), User: "partner", user: newKey(t, user), host: newKey(t, host), otherHost: newKey(t, otherHost)}
	s.PrivateKey = s.user.private
	s.HostKeys = []string{s.host.public(), s.otherHost.public()}
	if sshd := os.Getenv(SSHDVariable); sshd != "" {
		s.startSSHD(t, sshd)
	} else {
		s.Address = listen(t, s.config(), serveFiles).address()
	}
	return s
}

// URL returns the URL of a path within Dir. The path may be empty, or a template.
func (s *Server) URL(path string) string {
	return strings.TrimSuffix(fmt.Sprintf("sftp://%s@%s%s/%s", s.User, s.Address, filepath.ToSlash(s.Dir), path), "/")
}

// Settings returns a device's settings private_key and host_key, each as one line of YAML.
func (s *Server) Settings() string {
	return fmt.Sprintf("private_key: %q\nhost_key: %q\n", s.PrivateKey, s.HostKeys[0])
}

// Dial signs in. The connection is closed when the test ends.
func (s *Server) Dial(t testing.TB) *ssh.Client {
	t.Helper()
	client, err := ssh.Dial("tcp", s.Address, &ssh.ClientConfig{
		User:              s.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(s.user.signer)},
		HostKeyCallback:   ssh.FixedHostKey(s.host.signer.PublicKey()),
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
	})
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	// An answer shows that the server has started the connection's goroutines, so a later check does not take them for leaks.
	_, _, err = client.SendRequest("keepalive@openssh.com", true, nil)
	must(t, err)
	return client
}

type key struct {
	signer  ssh.Signer
	private string
}

func newKey(t testing.TB, private any) key {
	signer, err := ssh.NewSignerFromKey(private)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	return key{signer, string(pem.EncodeToMemory(block))}
}

func (k key) public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.signer.PublicKey())))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("sftptest: %v", err)
	}
}
