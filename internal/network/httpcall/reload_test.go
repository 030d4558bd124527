package httpcall_test

import (
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestATransportFollowsItsCertificateFiles(t *testing.T) {
	t.Parallel()
	partner, authority := certtest.New(t), certtest.New(t)
	client, renewed := certtest.New(t), certtest.New(t)
	// The partner keeps the connection open when it refuses a certificate.
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !renewed.Is(r.TLS.PeerCertificates) {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	server.TLS = &tls.Config{Certificates: partner.Config.Certificates, ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(t.Output(), "", 0)
	server.StartTLS()
	defer server.Close()

	settings := httpcall.TLS{CAFile: authority.File, CertFile: client.File, KeyFile: client.KeyFile}
	transport, err := httpcall.NewReloadingTransport(settings, slog.New(slog.NewTextHandler(t.Output(), nil)))
	if err != nil {
		t.Fatal(err)
	}
	defer transport.CloseIdleConnections()
	await := func(want string) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			request, _ := http.NewRequest(http.MethodGet, server.URL, nil)
			response, err := transport.RoundTrip(request)
			got := fmt.Sprint(err)
			if err == nil {
				response.Body.Close()
				got = response.Status
			}
			if !strings.Contains(got, want) {
				return fmt.Errorf("got %q, want %q", got, want)
			}
			return nil
		})
	}

	await("unknown authority")
	certtest.Overwrite(t, authority.File, partner.File)
	await("403 Forbidden")
	certtest.Overwrite(t, client.File, renewed.File)
	certtest.Overwrite(t, client.KeyFile, renewed.KeyFile)
	await("200 OK")
	certtest.Overwrite(t, authority.File, renewed.File)
	await("unknown authority")
}
