package certs_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/network/certs"
	"github.com/sluice-engine/sluice/internal/testkit/certtest"
)

func TestFilesSavedOnWindows(t *testing.T) {
	c := certtest.New(t)
	for _, file := range []string{c.File, c.KeyFile} {
		text, _ := os.ReadFile(file)
		if err := os.WriteFile(file, []byte("\uFEFF"+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := certs.Pair(c.File, c.KeyFile); err != nil {
		t.Error(err)
	}
	if pool, err := certs.Authorities(c.File); err != nil || !pool.Equal(c.Config.RootCAs) {
		t.Errorf("got another pool, and %v", err)
	}
}

func TestWrongFilesAreNamed(t *testing.T) {
	c, other := certtest.New(t), certtest.New(t)
	for _, key := range []string{other.KeyFile, c.File, c.KeyFile + ".absent"} {
		if _, err := certs.Pair(c.File, key); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", key, err)
		}
	}
	if _, err := certs.Authorities(c.KeyFile); err == nil || !strings.Contains(err.Error(), "holds no certificate") {
		t.Errorf("got %v", err)
	}
}

func TestAChainThatIsHalfWrittenIsRefused(t *testing.T) {
	c := certtest.New(t)
	text, _ := os.ReadFile(c.File)
	if err := os.WriteFile(c.File, append(text, text[:len(text)/2]...), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := certs.Pair(c.File, c.KeyFile); err == nil || !strings.Contains(err.Error(), "is incomplete") {
		t.Errorf("got %v", err)
	}
}
