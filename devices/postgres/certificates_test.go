package postgres_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/postgres"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

// The driver does this by itself. It is tested because the manual promises it.
func TestNewConnectionsUseARenewedClientCertificate(t *testing.T) {
	t.Parallel()
	server := certtest.New(t)
	client, renewed := certtest.New(t), certtest.New(t)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var accepting sync.WaitGroup
	defer accepting.Wait()
	defer socket.Close()

	// This server agrees to TLS, notes the client's certificate and hangs up.
	var sawRenewed atomic.Bool
	accepting.Go(func() {
		for {
			conn, err := socket.Accept()
			if err != nil {
				return
			}
			const sslRequestSize = 8
			_, _ = io.CopyN(io.Discard, conn, sslRequestSize) // after an error the handshake fails too
			_, _ = io.WriteString(conn, "S")
			secure := tls.Server(conn, &tls.Config{Certificates: server.Config.Certificates, ClientAuth: tls.RequireAnyClientCert})
			if secure.Handshake() == nil && renewed.Is(secure.ConnectionState().PeerCertificates) {
				sawRenewed.Store(true)
			}
			conn.Close()
		}
	})

	url := fmt.Sprintf("postgres://me@%s/db?sslmode=verify-full&sslrootcert=%s&sslcert=%s&sslkey=%s", socket.Addr(), server.File, client.File, client.KeyFile)
	device := devicetest.Open(t, postgres.Kind(), settings(url, "SELECT 1")).(devices.Prober)
	certtest.Overwrite(t, client.File, renewed.File)
	certtest.Overwrite(t, client.KeyFile, renewed.KeyFile)
	enginetest.Eventually(t, func() error {
		err := device.Probe(t.Context())
		if !sawRenewed.Load() {
			return errors.Join(errors.New("the server has not seen the renewed certificate"), err)
		}
		return nil
	})
}
