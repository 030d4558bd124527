//go:build unix

package localpg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// An account is the system user that the server runs as.
type account struct {
	name     string
	uid, gid int
	// switchUser is set if this is not our own account. That is so when we are root, which PostgreSQL refuses to run as.
	switchUser bool
}

// chooseAccount returns our own account or, for root, an unprivileged one. It
// prefers the one that owns home, so that a cluster created as nobody still opens
// after a postgres account has been added.
func chooseAccount(home string) (account, error) {
	if uid := os.Geteuid(); uid != 0 {
		return account{name: userName(uid), uid: uid, gid: os.Getegid()}, nil
	}
	existing, statErr := os.Lstat(home)
	var chosen account
	for _, name := range []string{"postgres", "nobody"} {
		a, ok := lookUpAccount(name)
		if !ok {
			continue
		}
		isFirst := !chosen.switchUser
		ownsHome := statErr == nil && ownerOf(existing) == a.uid
		if isFirst || ownsHome {
			chosen = a
		}
	}
	if !chosen.switchUser {
		return account{}, errors.New("PostgreSQL does not run as root, and there is no postgres or nobody account: add one, or run Sluice as another user")
	}
	return chosen, nil
}

func lookUpAccount(name string) (account, bool) {
	u, err := user.Lookup(name)
	if err != nil {
		return account{}, false
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	// macOS writes nobody's ids as -2, and stat reports them unsigned.
	a := account{name: name, uid: int(uint32(uid)), gid: int(uint32(gid)), switchUser: true}
	return a, uidErr == nil && gidErr == nil && uid != 0
}

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return "user " + strconv.Itoa(uid)
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// checkAccess returns an error that names the outermost folder on the way to dir, or dir itself,
// that the account cannot enter. Our own account is not checked. dir is absolute and has no links.
func (a account) checkAccess(dir string) error {
	if !a.switchUser {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := a.checkAccess(parent); err != nil {
			return err
		}
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	enter := fs.FileMode(0o001)
	if ownerOf(info) == a.uid {
		enter = 0o100
	} else if int(info.Sys().(*syscall.Stat_t).Gid) == a.gid {
		enter = 0o010
	}
	if info.Mode()&enter == 0 {
		return fmt.Errorf("the server runs as %s, who cannot enter %s (mode %04o)", a.name, dir, info.Mode().Perm())
	}
	return nil
}

// privateFolder opens a folder that only the account can enter, and creates it if it is
// missing. It rejects a link or someone else's folder. It works on the open file, so that
// the path cannot be replaced between the check and the change.
func (a account) privateFolder(path string) (*os.File, error) {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s must be a folder, not a link or a file: move it away", path)
	}
	if err != nil {
		return nil, err
	}
	if err := a.makePrivate(folder); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func (a account) makePrivate(folder *os.File) error {
	info, err := folder.Stat()
	if err != nil {
		return err
	}
	if owner := ownerOf(info); owner != a.uid {
		// Change the owner only of an empty folder that belongs to root, such as one that we have just created.
		names, _ := folder.Readdirnames(1)
		if !a.switchUser || owner != 0 || len(names) > 0 {
			return fmt.Errorf("%s belongs to %s, but the server runs as %s: run Sluice as the user who made it, or choose another data folder",
				folder.Name(), userName(owner), a.name)
		}
		if err := folder.Chown(a.uid, a.gid); err != nil {
			return err
		}
	}
	return folder.Chmod(0o700)
}
