//go:build unix

package file

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestLinksAndPipesAreSetAsideUnread(t *testing.T) {
	b, outside := newInbox(t, "settle: 0s\norder: name"), filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, []byte("private"), fileMode))
	must(t, os.Symlink(outside, b.path("link")))
	must(t, syscall.Mkfifo(b.path("pipe"), fileMode))
	b.put("text", "1")
	must(t, b.round("!link", "!pipe", "1"))
	b.wantFiles("done/text=1", "failed/link", "failed/link.reason.txt=*not followed\n", "failed/pipe", "failed/pipe.reason.txt=*not a regular file\n")
}

func TestNothingIsMovedThroughALink(t *testing.T) {
	b, outside := newInbox(t, "settle: 0s"), t.TempDir()
	must(t, os.Symlink(outside, b.path("done")))
	b.put("a", "1")
	if b.round() == nil {
		t.Error("no fault was reported")
	}
	b.wantFiles("a=1", "done")
}
