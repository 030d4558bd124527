//go:build unix

package file

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// A limit on file size stops a write midway, as a full disk does.
func TestWriteThatRunsOutOfSpaceLeavesTheFileUnchanged(t *testing.T) {
	const room = 1 << 20
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	for _, appends := range []bool{false, true} {
		dir := t.TempDir()
		p := open(t, dir+"/f", appends)
		deliver(t, p, "first\n")
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: before.Max}))
		got := p.Process(t.Context(), devices.NewMessage(make([]byte, 2*room)))
		must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before))
		if got.Outcome != devices.Cancelled || read(t, dir+"/f") != "first\n" || len(files(t, dir)) != 1 {
			t.Errorf("append %t: got %+v, %d bytes and the files %q", appends, got, len(read(t, dir+"/f")), files(t, dir))
		}
	}
}

func TestReplacedFileKeepsItsMode(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Chmod(path, 0o660))
	deliver(t, open(t, path, false), "new")
	info, err := os.Stat(path)
	must(t, err)
	if info.Mode().Perm() != 0o660 || read(t, path) != "new" {
		t.Errorf("got the mode %o and %q", info.Mode().Perm(), read(t, path))
	}
}

func TestPipeIsNeitherWrittenNorReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	for _, appends := range []bool{false, true} {
		if got := open(t, path, appends).Process(t.Context(), devices.NewMessage(nil)); got.Outcome != devices.Failed {
			t.Errorf("append %t: got %+v", appends, got)
		}
	}
}

func TestAppendWaitsForAnotherWritersLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	other, err := os.Create(path)
	must(t, err)
	must(t, syscall.Flock(int(other.Fd()), syscall.LOCK_EX))
	p := open(t, path, true)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if got := p.Process(ctx, devices.NewMessage([]byte("early"))); got.Outcome != devices.Cancelled {
		t.Errorf("got %+v", got)
	}
	must(t, other.Close())
	deliver(t, p, "late")
	if got := read(t, path); got != "late\n" {
		t.Errorf("got %q", got)
	}
}
