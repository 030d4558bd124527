//go:build browser

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

// nginxMain is what a distribution's nginx.conf would have around the manual's server block. It keeps nginx in one
// process, with all of its files in one folder.
const nginxMain = `
user %s %s;
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
%s
}
`

// startNginx runs nginx on loopback in front of a server, with the manual's configuration. It returns the console's
// URL there.
func startNginx(t *testing.T, p *process, cert certtest.Cert) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("cannot start nginx: %v", err)
		}
	}
	// nginx would replace a multipath socket, and reset the connections that wait on it.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	listener, err := config.Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	must(err)
	defer socket.Close()

	server := manualNginxServer(t, map[string]string{
		"listen 443":                       "listen " + listener.Addr().String(),
		"/etc/ssl/certs/example.pem":       cert.File,
		"/etc/ssl/private/example.key":     cert.KeyFile,
		"proxy_pass http://127.0.0.1:8080": "proxy_pass " + p.run.Address(),
	})
	// nginx's default group does not exist everywhere.
	account, err := user.Current()
	must(err)
	group, err := user.LookupGroupId(account.Gid)
	must(err)
	folder := t.TempDir()
	file := filepath.Join(folder, "nginx.conf")
	must(os.WriteFile(file, fmt.Appendf(nil, nginxMain, account.Username, group.Name, server), 0o600))

	var output proctest.Output
	command := exec.Command(os.Getenv(nginxVariable), "-p", folder, "-c", file, "-e", "stderr")
	command.Stderr = &output
	// nginx inherits the socket, as it does in its own upgrades. So no other test can take the port meanwhile.
	command.ExtraFiles = []*os.File{socket}
	command.Env = append(os.Environ(), "NGINX=3;")
	must(command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill() // it may have exited
		_ = command.Wait()
		if t.Failed() {
			t.Logf("nginx wrote:\n%s", &output)
		}
	})
	return "https://" + listener.Addr().String() + basePath()
}

// manualNginxServer returns the manual's server block, with the given replacements.
func manualNginxServer(t *testing.T, replacements map[string]string) string {
	t.Helper()
	manual, err := os.ReadFile("../../docs/guides/security.md")
	block := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		t.Fatalf("the manual has no configuration for nginx (%v)", err)
	}
	server := string(block[1])
	for old, replacement := range replacements {
		if strings.Count(server, old) != 1 {
			t.Fatalf("the manual's configuration for nginx does not have %q once", old)
		}
		server = strings.Replace(server, old, replacement, 1)
	}
	return server
}
