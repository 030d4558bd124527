package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

func named(name string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte("name: " + name + "\ndevices: [{name: store, type: queue}]\n")}
}

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: os.ModeSymlink}
}

// enter copies the files to a temporary folder, and makes that the working directory.
func enter(t *testing.T, files fstest.MapFS) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
}

func checkLoad(t *testing.T, channels []*config.Channel, findings config.Findings, wantFiles string, wantFindings ...string) {
	t.Helper()
	var files []string
	for _, channel := range channels {
		files = append(files, filepath.ToSlash(channel.File))
	}
	if got := strings.Join(files, " "); got != wantFiles {
		t.Errorf("got channels from %q, want %q", got, wantFiles)
	}
	if !slices.EqualFunc(findings, wantFindings, func(f config.Finding, want string) bool { return strings.HasPrefix(f.String(), want) }) {
		t.Errorf("got findings:\n%s\nwant %q", findings, wantFindings)
	}
}

func TestLoadChoosesFiles(t *testing.T) {
	files := fstest.MapFS{
		"b.yml": named("b"), "a.yaml": named("a"), "deep/er/C.YAML": named("c"), "test.yaml": named("test"),
		"a.test.yaml": {}, "b.Test.yml": {}, ".hidden.yaml": {}, ".git/x.yaml": {}, "notes.txt": {}, "a.yaml~": {},
	}
	const want = "a.yaml b.yml deep/er/C.YAML test.yaml"
	channels, findings := config.Loader{}.LoadFS(files)
	checkLoad(t, channels, findings, want)

	enter(t, files)
	channels, findings = config.Loader{}.Load(".", "./a.yaml", "deep", "a.test.yaml")
	checkLoad(t, channels, findings, want)
}

func TestLoadFollowsAConfigMapsLinks(t *testing.T) {
	enter(t, fstest.MapFS{
		"map/..2026_01/a.yaml": named("a"), "map/..2026_01/sub/b.yaml": named("b"),
		"map/..data": link("..2026_01"), "map/a.yaml": link("..data/a.yaml"), "map/sub": link("..data/sub"),
		"map/loop": link("."), "mounted": link("map"),
	})
	channels, findings := config.Loader{}.Load("mounted")
	checkLoad(t, channels, findings, "mounted/a.yaml mounted/sub/b.yaml")
}

func TestLoadReportsEveryFileAndKeepsTheGoodOnes(t *testing.T) {
	enter(t, fstest.MapFS{
		"c/a.yaml": named("same"), "c/b.yaml": named("same"), "c/broken.yaml": link("nowhere"),
		"c/large.yaml": {Data: make([]byte, 2*devices.KB)}, "empty/notes.txt": {}, "any.name": named("any"),
	})
	channels, findings := config.Loader{MaxFileSize: devices.KB}.Load("missing", "empty", "c", "any.name")
	checkLoad(t, channels, findings, "c/a.yaml any.name",
		`c/b.yaml:1:1: name: "same" is already the name of the channel in c/a.yaml`,
		"c/broken.yaml:1:1: cannot be read: no such file",
		"c/large.yaml:1:1: the file is larger than the limit of 1KB",
		"empty:1:1: no channel found",
		"missing:1:1: cannot be read: no such file")
}

func TestNoChannelIsAFinding(t *testing.T) {
	channels, findings := config.Loader{}.LoadFS(fstest.MapFS{})
	checkLoad(t, channels, findings, "", ".:1:1: no channel found")

	enter(t, fstest.MapFS{"a.test.yaml": {}})
	channels, findings = config.Loader{}.Load("a.test.yaml")
	checkLoad(t, channels, findings, "", "a.test.yaml:1:1: no channel found")
}
