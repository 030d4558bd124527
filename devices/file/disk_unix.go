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
	err = finish(folder, nil)
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some network file systems cannot, and waiting would not help
	}
	return err
}

// whileLocked calls do under the file's advisory lock, which other devices and
// processes take too. It reports false if one of them holds it.
func whileLocked(file *os.File, do func() error) (ran bool, err error) {
	fd := int(file.Fd())
	switch err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return false, nil
	case errors.Is(err, errors.ErrUnsupported):
		return true, do()
	case err != nil:
		return false, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	err = do()
	return true, errors.Join(err, syscall.Flock(fd, syscall.LOCK_UN))
}
