package sftptest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const sshdConfig = `ListenAddress %[1]s
HostKey %[2]s/host
HostKey %[2]s/other_host
AuthorizedKeysFile %[2]s/authorized_keys
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
DisableForwarding yes
Subsystem sftp internal-sftp
ForceCommand internal-sftp
`

// startSSHD runs OpenSSH's server for the current user.
func (s *Server) startSSHD(t testing.TB, sshd string) {
	current, err := user.Current()
	must(t, err)
	s.User = current.Username
	dir := t.TempDir()
	for name, text := range map[string]string{"host": s.host.private, "other_host": s.otherHost.private, "authorized_keys": s.user.public()} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	// Another process may take the free port before sshd does.
	for range 3 {
		err = s.runSSHD(t, sshd, dir)
		if err == nil {
			return
		}
	}
	must(t, err)
}

func (s *Server) runSSHD(t testing.TB, sshd, dir string) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	s.Address = free.Addr().String()
	must(t, free.Close())
	config := filepath.Join(dir, "config")
	must(t, os.WriteFile(config, fmt.Appendf(nil, sshdConfig, s.Address, dir), 0o600))

	log, logWriter, err := os.Pipe()
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, sshd, "-D", "-e", "-f", config)
	command.Stderr = logWriter
	err = command.Start()
	_ = logWriter.Close()
	t.Cleanup(stop)
	must(t, err)
	drained := make(chan struct{})
	t.Cleanup(func() {
		stop()
		_ = command.Wait() // it was killed
		_ = log.Close()
		<-drained
	})

	timeout := time.AfterFunc(time.Minute, stop)
	defer timeout.Stop()
	var said []string
	lines := bufio.NewScanner(log)
	isReady := false
	for !isReady && lines.Scan() {
		said = append(said, lines.Text())
		isReady = strings.HasPrefix(lines.Text(), "Server listening")
	}
	go func() {
		defer close(drained)
		_, _ = io.Copy(io.Discard, log)
	}()
	if !isReady {
		return fmt.Errorf("%s did not start: %q", sshd, said)
	}
	return nil
}
