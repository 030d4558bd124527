package sftpfs

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// A hostKeyError says that the server showed a key that is not trusted.
type hostKeyError struct {
	seen    ssh.PublicKey
	setting string
	// missingHost is the server's name as known_hosts writes it, if that file has no entry for it.
	missingHost string
}

func (e hostKeyError) Error() string {
	key := e.seen.Type() + " " + ssh.FingerprintSHA256(e.seen)
	if e.missingHost != "" {
		return fmt.Sprintf("known_hosts has no entry for %s, whose host key is %s; ask the server's owner whether the key is right before you add it", e.missingHost, key)
	}
	return fmt.Sprintf("the server's host key is %s, which %s does not allow; ask the server's owner whether the key is right before you change %[2]s", key, e.setting)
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
		return hostKeyError{seen: seen, setting: "host_key"}
	}
	return check, known, err
}

func knownHostsCheck(file, address string) (check ssh.HostKeyCallback, known []ssh.PublicKey, err error) {
	lookUp, err := knownhosts.New(file)
	if err != nil {
		return nil, nil, knownHostsError(file, err)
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
		err := lookUp(address, remote, seen)
		if err == nil {
			return nil
		}
		refusal := hostKeyError{seen: seen, setting: "known_hosts"}
		_, isRevoked := errors.AsType[*knownhosts.RevokedError](err)
		if len(known) == 0 && !isRevoked {
			refusal.missingHost = knownhosts.Normalize(address)
		}
		return refusal
	}
	return check, known, nil
}

// knownHostsError names the line that cannot be read. The package has its number only in an error's text.
func knownHostsError(file string, err error) error {
	var line int
	rest := strings.TrimPrefix(err.Error(), "knownhosts: "+file)
	if _, scanErr := fmt.Sscanf(rest, ":%d:", &line); scanErr != nil {
		return fmt.Errorf("known_hosts cannot be read: %w", err)
	}
	return fmt.Errorf("line %d of known_hosts (%s) is not a host followed by a public key that Sluice can read; correct or remove that line", line, file)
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
