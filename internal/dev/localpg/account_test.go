//go:build unix

package localpg

import (
	"os"
	"path/filepath"
	"testing"
)

func otherAccount() account {
	return account{name: "stranger", uid: 54321, gid: 54321, switchUser: true}
}

func TestCheckAccessNamesTheOutermostClosedFolder(t *testing.T) {
	outer := openDir(t)
	inner := filepath.Join(outer, "inner")
	must(t, os.Mkdir(inner, 0o700))
	must(t, os.Chmod(outer, 0o750))
	err := otherAccount().checkAccess(inner)
	if above := otherAccount().checkAccess(filepath.Dir(outer)); above != nil {
		wantError(t, err, above.Error()) // the temporary folder is itself closed
		return
	}
	wantError(t, err, "stranger", "cannot enter "+outer+" (mode 0750)")
	must(t, os.Chmod(outer, 0o711))
	wantError(t, otherAccount().checkAccess(inner), "cannot enter "+inner)
	must(t, otherAccount().checkAccess(outer))
}

func TestSomeoneElsesFolderIsLeftAlone(t *testing.T) {
	theirs := openDir(t)
	must(t, os.WriteFile(filepath.Join(theirs, "file"), nil, 0o600))
	_, err := otherAccount().privateFolder(theirs)
	wantError(t, err, theirs+" belongs to")
	info, err := os.Stat(theirs)
	must(t, err)
	if info.Mode().Perm() != 0o755 || ownerOf(info) != os.Geteuid() {
		t.Errorf("it now has mode %o and owner %d", info.Mode().Perm(), ownerOf(info))
	}
}
