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

// An account is who the server runs as.
type account struct {
	name     string
	uid, gid int
	// borrowed is set when we are root, which PostgreSQL refuses to run as.
	borrowed bool
}

// chooseAccount returns our own account, or for root an unprivileged one. The
// one that owns home goes first, so that a cluster made as nobody still opens
// after a postgres account has been added.
func chooseAccount(home string) (account, error) {
	if uid := os.Geteuid(); uid != 0 {
		return account{name: userName(uid), uid: uid, gid: os.Getegid()}, nil
	}
	existing, statErr := os.Lstat(home)
	var chosen account
	for _, name := range []string{"postgres", "nobody"} {
		a, ok := borrow(name)
		if ok && (!chosen.borrowed || statErr == nil && ownerOf(existing) == a.uid) {
			chosen = a
		}
	}
	if !chosen.borrowed {
		return account{}, errors.New("PostgreSQL does not run as root, and there is no postgres or nobody account: add one, or run Sluice as another user")
	}
	return chosen, nil
}

func borrow(name string) (account, bool) {
	u, err := user.Lookup(name)
	if err != nil {
		return account{}, false
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	// macOS writes nobody's ids as -2, and stat reports them unsigned.
	a := account{name: name, uid: int(uint32(uid)), gid: int(uint32(gid)), borrowed: true}
	return a, uidErr == nil && gidErr == nil && uid != 0
}

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return "user " + strconv.Itoa(uid)
}

func ownerOf(info fs.FileInfo) int { return int(info.Sys().(*syscall.Stat_t).Uid) }

// reach returns an error that names the outermost folder, down to dir itself,
// whose mode keeps a borrowed account out. dir is absolute and has no links.
func (a account) reach(dir string) error {
	if !a.borrowed {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := a.reach(parent); err != nil {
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

// privateFolder opens a folder that only the account can enter, and makes it if
// need be. It refuses a link or someone else's folder, and works on the open
// file so that the path cannot be swapped between the check and the change.
func (a account) privateFolder(path string) (*os.File, error) {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("%s must be a folder, not a link or a file: move it away", path)
	} else if err != nil {
		return nil, err
	}
	if err := a.takeOver(folder); err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func (a account) takeOver(folder *os.File) error {
	info, err := folder.Stat()
	if err != nil {
		return err
	}
	if owner := ownerOf(info); owner != a.uid {
		// Root gives away only an empty folder of its own, as it has just made.
		if names, _ := folder.Readdirnames(1); !a.borrowed || owner != 0 || len(names) > 0 {
			return fmt.Errorf("%s belongs to %s, but the server runs as %s: run Sluice as the user who made it, or choose another data folder",
				folder.Name(), userName(owner), a.name)
		}
		if err := folder.Chown(a.uid, a.gid); err != nil {
			return err
		}
	}
	return folder.Chmod(0o700)
}
