//go:build unix

package localpg

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

// install writes fake programs that only print their version, and returns the server's path.
func install(t *testing.T, bin, version string) string {
	t.Helper()
	must(t, os.MkdirAll(bin, 0o755))
	for _, program := range []string{"postgres", "initdb", "pg_ctl"} {
		must(t, os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\necho 'postgres (PostgreSQL) "+version+"'\n"), 0o755))
	}
	return filepath.Join(bin, "postgres")
}

func serverAccount(t *testing.T) account {
	t.Helper()
	a, err := chooseAccount(filepath.Join(t.TempDir(), homeName))
	must(t, err)
	return a
}

func TestInstalledServerIsChosenByNumber(t *testing.T) {
	root := openDir(t)
	var s binarySource
	for _, version := range []string{"9.6.24", "14.9", "15.9", "15.10 (Debian 15.10-1)", "100beta1", "17.2"} {
		s.installed = append(s.installed, install(t, filepath.Join(root, version), version))
	}
	for major, want := range map[int]string{anyVersion: "100beta1", 15: "15.10 (Debian 15.10-1)", 17: "17.2"} {
		if got, err := s.find(t.Context(), serverAccount(t), major, quiet()); err != nil || got != filepath.Join(root, want) {
			t.Errorf("for version %d: got %q, %v", major, got, err)
		}
	}
	_, err := s.find(t.Context(), serverAccount(t), 16, quiet())
	wantError(t, err, "PostgreSQL 16", "install it with `", "--database-url", "it is version 17")

	s.installed = s.installed[:2]
	_, err = s.find(t.Context(), serverAccount(t), anyVersion, quiet())
	wantError(t, err, "PostgreSQL 15 or later is not installed", "it is version 14")
}

func TestPathAndPGConfigAreSearched(t *testing.T) {
	onPath, configured := openDir(t), openDir(t)
	want := []string{install(t, onPath, "16.1"), install(t, configured, "17.1")}
	must(t, os.WriteFile(filepath.Join(onPath, "pg_config"), []byte("#!/bin/sh\necho '"+configured+"'\n"), 0o755))
	t.Setenv("PATH", onPath)
	if got := installedServers(t.Context()); len(got) < 2 || !slices.Equal(got[:2], want) {
		t.Errorf("got %q, want %q first", got, want)
	}
}

func TestDownloadIsOfTheDatasVersionAndRunsAsTheAccount(t *testing.T) {
	for major, want := range map[int]embedded.PostgresVersion{anyVersion: embedded.V18, 16: embedded.V16} {
		cache := filepath.Join(openDir(t), "cache")
		build := filepath.Join(cache, "entry", "build")
		released := false
		s := binarySource{cache: cache, download: embedded.ProviderFunc(func(_ context.Context, r embedded.BinaryRequest) (*embedded.Installation, error) {
			if r.Version != want {
				t.Errorf("asked for %s, want %s", r.Version, want)
			}
			must(t, os.MkdirAll(build, 0o700))
			must(t, os.Chmod(install(t, filepath.Join(build, "bin"), string(r.Version)), 0o700))
			return &embedded.Installation{Dir: build, Release: func() error { released = true; return nil }}, nil
		})}
		bin, err := s.find(t.Context(), serverAccount(t), major, quiet())
		if err != nil || bin != filepath.Join(build, "bin") || !released {
			t.Errorf("got %q, %v, released %t", bin, err, released)
		}
	}
}

func TestDownloadWithTheWrongChecksumIsRefused(t *testing.T) {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "not the pinned build")
	}))
	defer mirror.Close()
	cache := openDir(t)
	s := binarySource{cache: cache, download: embedded.DownloadProvider{CacheDir: cache, BaseURL: mirror.URL, Client: mirror.Client()}}
	_, err := startFrom(t.Context(), Options{Dir: openDir(t), Log: quiet()}, s)
	wantError(t, err, "SHA-256 mismatch", "install it with `", "--database-url")
}
