//go:build unix

package file

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// syncFolder makes the names in a folder durable.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	err = syncAndClose(folder, nil)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network file systems cannot sync a folder, and a retry would not help
	}
	return err
}

// whileLocked calls do under the file's advisory lock, which other devices and
// processes also use. If one of them has the lock, it returns false and does
// not call do.
func whileLocked(file *os.File, do func() error) (ran bool, err error) {
	fd := int(file.Fd())
	err = syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return false, nil
	case errors.Is(err, errors.ErrUnsupported):
		return true, do()
	case err != nil:
		return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	err = do()
	unlockErr := syscall.Flock(fd, syscall.LOCK_UN)
	return true, errors.Join(err, unlockErr)
}

// isLocked reports whether another program has an advisory write lock on a
// file, from either fcntl or flock.
func isLocked(file *os.File) bool {
	lock := syscall.Flock_t{Type: syscall.F_RDLCK}
	err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock)
	if err == nil && lock.Type != syscall.F_UNLCK {
		return true
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if err == nil {
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // closing the file unlocks it too
	}
	return errors.Is(err, syscall.EWOULDBLOCK)
}

func truncate(file *os.File, size int64) error { return file.Truncate(size) }

// lockTemp marks a temporary file as in use, until the returned function is called or the process ends.
func lockTemp(file *os.File) (unlock func()) {
	// The lock needs its own descriptor, because the file is closed before it is
	// renamed.
	holder, err := os.OpenFile(file.Name(), os.O_WRONLY, 0)
	if err != nil {
		return func() {}
	}
	_ = syscall.Flock(int(holder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return func() { _ = holder.Close() }
}
