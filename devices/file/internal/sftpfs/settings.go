package sftpfs

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/sluice-engine/sluice/devices"
)

// Settings say how to sign in to a server, and how to recognize it.
type Settings struct {
	Password   devices.Secret `yaml:"password" doc:"For SFTP: the user's password. With private_key too, the server may ask for either or both."`
	PrivateKey devices.Secret `yaml:"private_key" doc:"For SFTP: the text of the user's private key, in OpenSSH or PEM format."`
	Passphrase devices.Secret `yaml:"passphrase" doc:"For SFTP: the passphrase of private_key, if that is encrypted."`
	HostKey    []string       `yaml:"host_key" single:"true" doc:"For SFTP: the server's public key, such as ssh-ed25519 AAAA…, or a list of keys of which it must have one."`
	KnownHosts string         `yaml:"known_hosts" doc:"For SFTP: an OpenSSH known_hosts file, in place of host_key. It is read for each connection."`
}

// IsSet reports whether any setting is given.
func IsSet(s Settings) bool {
	return s.Password != "" || s.PrivateKey != "" || s.Passphrase != "" || len(s.HostKey) > 0 || s.KnownHosts != ""
}

// Problems returns the mistakes in the settings. key is the setting that has the URL, and authority
// is the URL's user, host and port.
func Problems(s Settings, key, authority string) (problems []devices.Problem) {
	refuse := func(key, text string) { problems = append(problems, devices.Problem{Key: []string{key}, Text: text}) }
	if _, _, err := parseAuthority(authority); err != nil {
		refuse(key, err.Error())
	}
	// A rule about two settings has no key, so it is skipped if either could not be read.
	problems = slices.Concat(problems,
		devices.Require(s.Password != "" || s.PrivateKey != "", "SFTP needs password or private_key; write one as ${secret:NAME}"),
		devices.Require(s.Passphrase == "" || s.PrivateKey != "", "passphrase is for an encrypted key; add private_key, or use password"),
		devices.Require((len(s.HostKey) > 0) != (s.KnownHosts != ""),
			"the server's key is always checked, so give either host_key or known_hosts; ask the server's owner for its public key"),
	)
	if s.PrivateKey != "" {
		_, err := s.signer()
		if errors.Is(err, errPassphrase) {
			refuse("passphrase", err.Error())
		} else if err != nil {
			refuse("private_key", err.Error())
		}
	}
	if _, err := s.hostKeys(); err != nil {
		refuse("host_key", err.Error())
	}
	return problems
}

// parseAuthority splits user@host:port. Its errors do not quote the text, which may contain a password.
func parseAuthority(authority string) (user, address string, err error) {
	at := strings.LastIndexByte(authority, '@')
	if at <= 0 {
		return "", "", errors.New("write the URL as sftp://user@host/path or sftp://user@host:port/path, with no password in it")
	}
	user, address = authority[:at], authority[at+1:]
	if strings.Contains(user, ":") {
		return "", "", errors.New("a password in the URL would be shown in the console and the log; write sftp://user@host/path, and password: ${secret:NAME}")
	}
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		address += ":22"
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, " ?#;") {
		return "", "", errors.New("the URL needs a host after the @, such as sftp.example.com, 10.0.0.5 or [::1]")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "", "", errors.New("the URL's port must be a number from 1 to 65535, followed by / and the path")
	}
	return user, address, nil
}

var errPassphrase = errors.New("private_key is encrypted, and passphrase is missing or wrong")

func (s Settings) signer() (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey([]byte(s.PrivateKey))
	if err == nil {
		return signer, nil
	}
	if strings.Contains(string(s.PrivateKey), "-----BEGIN ENCRYPTED PRIVATE KEY-----") {
		return nil, errors.New("private_key is an encrypted PKCS8 key, which Sluice cannot decrypt; convert a copy of its file to OpenSSH format with ssh-keygen -p -f FILE")
	}
	if _, encrypted := errors.AsType[*ssh.PassphraseMissingError](err); !encrypted {
		return nil, errors.New("private_key must be the text of a key in OpenSSH or PEM format, with its BEGIN and END lines, and not a file's name")
	}
	signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(s.PrivateKey), []byte(s.Passphrase))
	if err != nil {
		return nil, errPassphrase
	}
	return signer, nil
}

// hostKeys parses host_key. Each value may have several lines, as the output of ssh-keyscan has.
func (s Settings) hostKeys() (keys []ssh.PublicKey, err error) {
	for line := range bytes.Lines([]byte(strings.Join(s.HostKey, "\n"))) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		key, _, _, _, err := ssh.ParseAuthorizedKey(line)
		if err != nil {
			return nil, errHostKeyFormat
		}
		keys = append(keys, key)
	}
	if len(s.HostKey) > 0 && len(keys) == 0 {
		return nil, errHostKeyFormat
	}
	return keys, nil
}

var errHostKeyFormat = errors.New("host_key must be a whole public key, such as ssh-ed25519 AAAA…, and not a fingerprint; ssh-keyscan HOST prints a server's keys")

// authMethods returns the ways to sign in, for one connection.
func (s Settings) authMethods() (methods []ssh.AuthMethod, err error) {
	if s.PrivateKey != "" {
		signer, err := s.signer()
		if err != nil {
			return nil, err
		}
		methods = append(methods, ssh.PublicKeys(signer))
	}
	if s.Password == "" {
		return methods, nil
	}
	answered := false
	answer := func(_, _ string, questions []string, _ []bool) ([]string, error) {
		if len(questions) == 0 {
			return nil, nil
		}
		if answered || len(questions) > 1 {
			return nil, fmt.Errorf("the server asks for more than one password: %.80q", questions)
		}
		answered = true
		return []string{string(s.Password)}, nil
	}
	return append(methods, ssh.Password(string(s.Password)), ssh.KeyboardInteractive(answer)), nil
}
