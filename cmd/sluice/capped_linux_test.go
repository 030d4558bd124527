package main

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/proctest"
)

const memoryCap = proctest.MemoryCap

var plainBinary = sync.OnceValues(func() (string, error) {
	binary := os.Getenv(binaryVariable)
	if !proctest.RaceEnabled() {
		return binary, nil
	}
	return proctest.BuildWithoutRace(filepath.Dir(binary))
})

// serveCapped starts a server for a folder of channels in 1 GiB of memory, and waits until it listens.
func serveCapped(t testing.TB, env []string, channels, databaseURL string, args ...string) *process {
	t.Helper()
	binary, err := plainBinary()
	if err != nil {
		t.Fatal(err)
	}
	args = append([]string{"serve", "--listen", "127.0.0.1:0", "--channels", channels, "--database-url", databaseURL}, args...)
	p := startBinary(t, binary, env, args...)
	limit, err := p.run.Cap()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		t.Logf("the server's memory peaked at %d MB", limit.Peak()>>20)
		if limit.Exceeded() {
			t.Error("the server was killed for passing its memory cap")
		}
	})
	return p.awaitURL()
}
