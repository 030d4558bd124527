package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The modes of what is made, before the umask.
const (
	fileMode   = 0o666
	folderMode = 0o777
)

// errNotRegular guards what must not be replaced or may block for ever, such as
// a device or a pipe.
var errNotRegular = errors.New("is not a regular file")

// makeFolder is [os.MkdirAll] that also makes each new folder durable.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	switch info, err := os.Stat(path); {
	case err == nil && !info.IsDir():
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	case !errors.Is(err, fs.ErrNotExist) || parent == path:
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, folderMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

// finish syncs a file unless writing it failed with err, and closes it.
func finish(file *os.File, err error) error {
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
