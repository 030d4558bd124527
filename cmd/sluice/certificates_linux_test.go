package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	first := certtest.New(t)
	second := certtest.New(t)
	third := certtest.New(t)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	requireNoError(t, err)
	hooks := free.Addr().String()
	free.Close()
	channel := ordersWith(
		fmt.Sprintf("name: in, type: http-listen, listen: '%s', token: a-long-token, tls: {cert_file: %s, key_file: %s}", hooks, first.File, first.KeyFile),
		"name: store, type: queue")
	dir := writeChannel(t, channel)
	p := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--channels", dir, "--database-url", pgtest.URL(t),
		"--tls-cert", first.File, "--tls-key", first.KeyFile).awaitURL()

	// Both ports must show the certificate, and the log must have the text.
	await := func(cert certtest.Cert, logged string) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			for _, address := range []string{hooks, strings.TrimPrefix(p.url, "https://")} {
				conn, err := tls.Dial("tcp", address, cert.Config)
				if err != nil {
					return err
				}
				conn.Close()
			}
			if !strings.Contains(p.stderr.String(), logged) {
				return errors.New("the log lacks " + logged)
			}
			return nil
		})
	}
	reload := func(description string) {
		requireNoError(t, os.WriteFile(filepath.Join(dir, "orders.yaml"), []byte(channel+"description: "+description+"\n"), 0o600))
		p.signal(syscall.SIGHUP)
	}

	await(first, "")
	certtest.Overwrite(t, first.File, second.File)
	await(first, "certificate.refused")
	reload("while the pair does not match")
	await(first, "reload.refused")
	certtest.Overwrite(t, first.KeyFile, second.KeyFile)
	await(second, "certificate.reloaded")

	reload("after the renewal")
	await(second, "channel.reloaded")
	certtest.Overwrite(t, first.KeyFile, third.KeyFile)
	certtest.Overwrite(t, first.File, third.File)
	await(third, "")

	client := http.Client{Transport: &http.Transport{TLSClientConfig: third.Config, DisableKeepAlives: true}}
	response, err := client.Post("https://"+hooks, "text/plain", nil)
	requireNoError(t, err)
	response.Body.Close()
	p.awaitLog(`event=request.refused status=401 error="the token is missing or wrong"`)
}
