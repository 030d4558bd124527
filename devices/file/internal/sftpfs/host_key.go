package sftpfs

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// A hostKeyError says that the server showed a key that is not trusted.
type hostKeyError struct {
	seen    ssh.PublicKey
	setting string
}

func (e hostKeyError) Error() string {
	return fmt.Sprintf("the server's host key is %s %s, which %s does not allow; ask the server's owner whether the key is right before you change %[3]s",
		e.seen.Type(), ssh.FingerprintSHA256(e.seen), e.setting)
}

// hostKeyCheck returns the check of a server's key, and the keys that are known for the server.
func (s Settings) hostKeyCheck(address string) (ssh.HostKeyCallback, []ssh.PublicKey, error) {
	if s.KnownHosts != "" {
		return knownHostsCheck(s.KnownHosts, address)
	}
	known, err := s.hostKeys()
	check := func(_ string, _ net.Addr, seen ssh.PublicKey) error {
		if slices.ContainsFunc(known, func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), seen.Marshal()) }) {
			return nil
		}
		return hostKeyError{seen, "host_key"}
	}
	return check, known, err
}

func knownHostsCheck(file, address string) (check ssh.HostKeyCallback, known []ssh.PublicKey, err error) {
	lookUp, err := knownhosts.New(file)
	if err != nil {
		return nil, nil, fmt.Errorf("known_hosts cannot be read: %w", err)
	}
	// The package lists a host's keys only in its error for a wrong key.
	wrongKey, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil, nil, err
	}
	if mismatch, ok := errors.AsType[*knownhosts.KeyError](lookUp(address, &net.TCPAddr{}, wrongKey)); ok {
		for _, line := range mismatch.Want {
			known = append(known, line.Key)
		}
	}
	check = func(address string, remote net.Addr, seen ssh.PublicKey) error {
		if lookUp(address, remote, seen) != nil {
			return hostKeyError{seen, "known_hosts"}
		}
		return nil
	}
	return check, known, nil
}

// hostKeyAlgorithms puts the algorithms of the known keys first, so that a server with several keys
// shows a known one. The others follow, so that an error can name the key of a server that has none of those.
func hostKeyAlgorithms(known []ssh.PublicKey) (algorithms []string) {
	for _, key := range known {
		if key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, key.Type())
	}
	for _, other := range ssh.SupportedAlgorithms().HostKeys {
		if !slices.Contains(algorithms, other) {
			algorithms = append(algorithms, other)
		}
	}
	return algorithms
}
