package file

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/internal/backoff"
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

// replace writes a file so that a reader, or a crash, finds the old one or the
// whole new one. A file that is replaced keeps its mode.
func replace(path string, body []byte) error {
	mode := fs.FileMode(fileMode)
	old, err := os.Lstat(path)
	switch {
	case err == nil && !old.Mode().IsRegular():
		return fmt.Errorf("%s %w", path, errNotRegular)
	case err == nil:
		mode = old.Mode().Perm()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	folder := filepath.Dir(path)
	temp, err := os.OpenFile(filepath.Join(folder, ".sluice-"+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return blame(path, err)
	}
	if old != nil {
		_ = temp.Chmod(mode) // undoes the umask, where the file system has modes
	}
	_, err = temp.Write(body)
	if err = finish(temp, err); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		return errors.Join(blame(path, err), os.Remove(temp.Name()))
	}
	return syncFolder(folder)
}

// blame names the user's file in place of a temporary one, whose name means
// nothing to them and would make one lasting fault look new at every try.
func blame(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "write", Path: path, Err: errno}
	}
	return err
}

// appendRecords adds whole records to a file, all or none. Writers take turns
// for the write but not for the sync, so concurrent ones share the disk's delay.
func appendRecords(ctx context.Context, turn *sync.Mutex, path string, records []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s %w", path, errNotRegular)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	for {
		turn.Lock()
		ran, err := whileLocked(file, func() error { return extend(file, records) })
		turn.Unlock()
		if ran || err != nil {
			return finish(file, err)
		}
		if !backoff.Sleep(ctx, time.Millisecond) {
			return finish(file, fmt.Errorf("%s is locked by another writer: %w", path, ctx.Err()))
		}
	}
}

// extend writes records to the end of a locked file, or leaves the file as it was.
func extend(file *os.File, records []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	last := []byte("\n")
	if info.Size() == 0 {
		err = syncFolder(filepath.Dir(file.Name())) // the file may be new
	} else {
		_, err = file.ReadAt(last, info.Size()-1)
	}
	if err != nil {
		return err
	}
	if last[0] != '\n' {
		// A crash tore the last record. Ending its line keeps the next whole.
		records = slices.Concat([]byte("\n"), records)
	}
	n, err := file.Write(records)
	if err != nil && n > 0 {
		err = errors.Join(err, file.Truncate(info.Size()))
	}
	return err
}

// finish syncs a file unless writing it failed with err, and closes it.
func finish(file *os.File, err error) error {
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
