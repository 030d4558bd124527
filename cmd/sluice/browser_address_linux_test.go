//go:build browser

package main

import (
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

// On Linux, all of 127.0.0.0/8 is loopback. So a client can have another address than the proxy.
func TestBrowserAddressIsAuditedWhateverItClaims(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := serve(t, bareChannel, "--database-url", pgtest.URL(t))
	cert := certtest.New(t)
	address := p.url
	if basePath() != "" {
		address = startNginx(t, p, cert)
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	transport := &http.Transport{DialContext: dialer.DialContext, TLSClientConfig: cert.Config, DisableKeepAlives: true}

	// The body is above nginx's default limit.
	request, err := http.NewRequest(http.MethodPost, address+store+"/messages", strings.NewReader(strings.Repeat("x", 2<<20)))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("X-Forwarded-For", "203.0.113.66")
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if location := response.Header.Get("Location"); !strings.HasPrefix(location, basePath()+"/api/v1/messages/") {
		t.Errorf("the response is %s at %q", response.Status, location)
	}

	var audit struct{ Entries []struct{ Address string } }
	p.call(http.MethodGet, "/api/v1/audit", "", &audit)
	if len(audit.Entries) == 0 || audit.Entries[len(audit.Entries)-1].Address != "127.0.0.2" {
		t.Errorf("the audit log has %+v", audit.Entries)
	}
}
