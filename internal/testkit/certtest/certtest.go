// Package certtest makes certificates for tests.
package certtest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// A Cert is a self-signed certificate for 127.0.0.1, usable by a server and by a client.
type Cert struct {
	File, KeyFile string
	// Config presents the certificate, and trusts no other.
	Config *tls.Config
}

// New writes a certificate and its key to files that last as long as the test.
func New(t testing.TB) Cert {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = rand.Text()
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certPEM)

	dir := t.TempDir()
	c := Cert{filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"), &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certDER}, PrivateKey: key}}, RootCAs: pool, ClientCAs: pool,
	}}
	must(os.WriteFile(c.File, certPEM, 0o600))
	must(os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}

// Overwrite copies the content of from into file, as a renewal would. The file keeps its modification time.
func Overwrite(t testing.TB, file, from string) {
	t.Helper()
	content, err := os.ReadFile(from)
	if err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chtimes(file, info.ModTime(), info.ModTime()); err != nil {
		t.Fatal(err)
	}
}

// Is reports whether a peer's chain begins with this certificate.
func (c Cert) Is(chain []*x509.Certificate) bool {
	return len(chain) > 0 && bytes.Equal(chain[0].Raw, c.Config.Certificates[0].Certificate[0])
}
