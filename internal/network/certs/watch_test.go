package certs_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
)

// A server is a TLS configuration with its log, for use in a synctest bubble.
type server struct {
	t      *testing.T
	config *tls.Config
	log    bytes.Buffer
}

func newServer(t *testing.T, certFile, keyFile string) *server {
	t.Helper()
	s := &server{t: t}
	var err error
	s.config, err = certs.Server(slog.New(slog.NewTextHandler(&s.log, nil)), certFile, keyFile)
	must(t, err)
	return s
}

// want checks the certificate that is shown over the next seconds, and the one event that is logged, if any.
func (s *server) want(cert certtest.Cert, event string) {
	s.t.Helper()
	for range 3 {
		time.Sleep(time.Second)
		shown, err := s.config.GetCertificate(nil)
		if err != nil || !cert.Is([]*x509.Certificate{shown.Leaf}) {
			s.t.Fatalf("another certificate is shown (%v), and the log has %s", err, &s.log)
		}
	}
	log := s.log.String()
	if strings.Count(log, "\n") != min(len(event), 1) || !strings.Contains(log, event) {
		s.t.Errorf("the log has %q, want %q", log, event)
	}
	s.log.Reset()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPairThatIsReplacedFileByFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second, third := certtest.New(t), certtest.New(t), certtest.New(t)
		s := newServer(t, first.File, first.KeyFile)
		s.want(first, "")

		certtest.Overwrite(t, first.File, second.File)
		s.want(first, "certificate.refused")
		certtest.Overwrite(t, first.KeyFile, second.KeyFile) // it has the same size and time
		s.want(second, "certificate.reloaded")

		must(t, os.Remove(first.KeyFile))
		s.want(second, "cannot read the private key")
		must(t, os.WriteFile(first.KeyFile, nil, 0o600))
		s.want(second, "certificate.refused")
		must(t, os.Chtimes(third.File, time.Unix(1, 0), time.Unix(1, 0)))
		must(t, os.Rename(third.KeyFile, first.KeyFile))
		must(t, os.Rename(third.File, first.File))
		s.want(third, "certificate.reloaded")
	})
}

func TestAKubernetesVolume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second, volume := certtest.New(t), certtest.New(t), t.TempDir()
		in := func(name string) string { return filepath.Join(volume, name) }
		must(t, os.Symlink(filepath.Dir(first.File), in("..data")))
		must(t, os.Symlink("..data/cert.pem", in("tls.crt")))
		must(t, os.Symlink("..data/key.pem", in("tls.key")))
		s := newServer(t, in("tls.crt"), in("tls.key"))
		s.want(first, "")

		must(t, os.Symlink(filepath.Dir(second.File), in("..data_tmp")))
		must(t, os.Rename(in("..data_tmp"), in("..data")))
		must(t, os.RemoveAll(filepath.Dir(first.File)))
		s.want(second, "certificate.reloaded")
	})
}

func TestASwapDuringALoadIsNoError(t *testing.T) {
	first, second := certtest.New(t), certtest.New(t)
	loads := 0
	watched, err := certs.Watch(slog.New(slog.DiscardHandler), func() (int, error) {
		loads++
		if loads == 1 {
			certtest.Overwrite(t, first.File, second.File)
			return 0, errors.New("the key does not match")
		}
		return loads, nil
	}, first.File)
	must(t, err)
	if got := watched.Get(); got != 2 {
		t.Errorf("got the value of load %d", got)
	}
}

func TestABadPairIsRefusedAtTheStart(t *testing.T) {
	first, second := certtest.New(t), certtest.New(t)
	if _, err := certs.Server(slog.New(slog.DiscardHandler), first.File, second.KeyFile); err == nil {
		t.Error("a certificate was accepted with another's key")
	}
}
