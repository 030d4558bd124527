package file

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
)

func settings(path string, appends bool) string {
	return fmt.Sprintf("path: '%s'\nappend: %t", path, appends)
}

func open(t *testing.T, path string, appends bool) devices.Processor {
	t.Helper()
	return devicetest.Open(t, WriteKind(), settings(path, appends))
}

func deliver(t *testing.T, p devices.Processor, body string) {
	t.Helper()
	if got := p.Process(t.Context(), devices.NewMessage([]byte(body))); got != devices.Pass() {
		t.Errorf("got %+v", got)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func files(t *testing.T, dir string) []string {
	t.Helper()
	var names []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

func TestContract(t *testing.T) {
	devicetest.CheckProcessor(t, WriteKind(), settings(t.TempDir()+"/{{ $id }}", false))
	devicetest.CheckProcessor(t, WriteKind(), settings(t.TempDir()+"/all", true))
}

func TestFilesStayInTheirFolder(t *testing.T) {
	dir := t.TempDir()
	p := open(t, dir+"/a/b/{{ $body }}/f", false)
	for _, body := range []string{"", "..", "../../x", "\xff\x00"} {
		deliver(t, p, body)
	}
	want := []string{"a/b/%/f", "a/b/%2E%2E/f", "a/b/%2E.%2F..%2Fx/f", "a/b/%FF%00/f"}
	if got := files(t, dir); !slices.Equal(got, want) || read(t, dir+"/"+want[3]) != "\xff\x00" {
		t.Errorf("got %q", got)
	}
}

func TestReaderNeverSeesAPartialFile(t *testing.T) {
	const size = 256 << 10
	dir := t.TempDir()
	path := filepath.Join(dir, "latest")
	p := open(t, path, false)
	deliver(t, p, strings.Repeat("a", size))
	var writers sync.WaitGroup
	for _, letter := range []string{"b", "c", "d", "e"} {
		writers.Go(func() {
			for range 5 {
				deliver(t, p, strings.Repeat(letter, size))
				if text, err := os.ReadFile(path); err != nil || len(text) != size || strings.Count(string(text), string(text[:1])) != size {
					t.Errorf("read a mixed or partial file of %d bytes, %v", len(text), err)
				}
			}
		})
	}
	writers.Wait()
	if got := files(t, dir); len(got) != 1 {
		t.Errorf("left %q", got)
	}
}

func TestAppendEndsEveryRecord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, []byte("torn"), 0o600))
	p := open(t, path, true)
	for _, body := range []string{"a", "b\n", ""} {
		deliver(t, p, body)
	}
	if got := read(t, path); got != "torn\na\nb\n\n" {
		t.Errorf("got %q", got)
	}
}

func TestConcurrentAppendsStayWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "log")
	writers := []devices.Processor{open(t, path, true), open(t, path, true)}
	var (
		want  []string
		calls sync.WaitGroup
	)
	for i := range 64 {
		record := strings.Repeat(fmt.Sprintf("%02d", i), 20000)
		want = append(want, record+"\n")
		calls.Go(func() { deliver(t, writers[i%2], record) })
	}
	calls.Wait()
	if got := slices.Sorted(strings.Lines(read(t, path))); !slices.Equal(got, want) {
		t.Errorf("the file's %d lines are not the %d records", len(got), len(want))
	}
}

func TestFaultsOfThePathFail(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/folder", 0o700))
	must(t, os.WriteFile(dir+"/file", nil, 0o600))
	for _, appends := range []bool{false, true} {
		for _, c := range []struct {
			path, want string
			permanent  bool
		}{
			{"/{{ $body }}", "too long", true},
			{"/{{ $body }}/a", "too long", true},
			{"/{{ .id }}", "path: ", true},
			{"/folder", "not a regular file", false},
			{"/file/a", "not a directory", false},
		} {
			got := open(t, dir+c.path, appends).Process(t.Context(), devices.NewMessage([]byte(strings.Repeat("x", 300))))
			if got.Outcome != devices.Failed || got.Permanent != c.permanent || !strings.Contains(got.Reason, c.want) {
				t.Errorf("%s, append %t: got %+v", c.path, appends, got)
			}
		}
	}
	if got := files(t, dir); len(got) != 1 {
		t.Errorf("left %q", got)
	}
}

func TestFaultsOfTheDiskCancel(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.EIO} {
		got := errorResult(writeError("out/a", &fs.PathError{Op: "open", Path: "out/temporary", Err: errno}))
		if got.Outcome != devices.Cancelled || got.Reason != "write out/a: "+errno.Error() {
			t.Errorf("got %+v", got)
		}
	}
}

func TestRefusedSettings(t *testing.T) {
	devicetest.Refuse(t, WriteKind(), "append: true", "path")
	devicetest.Refuse(t, WriteKind(), "path: out/", "file's name")
	devicetest.Refuse(t, WriteKind(), "path: out/{{ .a }}/..", "file's name")
	devicetest.Refuse(t, WriteKind(), "path: |\n  out/a\n", "line break")
}
