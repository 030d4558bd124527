package file

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// sweepInterval is the shortest time between two sweeps of a folder.
const sweepInterval = time.Minute

// A replacer writes whole files.
type replacer struct {
	// renameMu makes the check of a file's label and its replacement one atomic
	// step.
	renameMu sync.Mutex
	sweeps   filesys.Sweeps
}

// replace writes a file atomically: a reader finds either the old file or the
// whole new one, even after a crash. A file that is replaced keeps its mode.
func (r *replacer) replace(t target, body []byte) error {
	mode := fs.FileMode(fileMode)
	old, err := os.Lstat(t.path)
	switch {
	case err == nil && !old.Mode().IsRegular():
		return fmt.Errorf("%s %w", t.path, filesys.ErrNotRegular)
	case err == nil:
		mode = old.Mode().Perm()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	folder := filepath.Dir(t.path)
	due := r.sweeps.Start(folder, sweepInterval)
	if due {
		sweep(folder)
	}
	tempPath := filepath.Join(folder, filesys.TempPrefix+rand.Text()+filesys.TempSuffix)
	temp, err := os.OpenFile(tempPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return writeError(t.path, err)
	}
	unlock := lockTemp(temp)
	defer unlock()
	if old != nil {
		_ = temp.Chmod(mode) // undoes the umask, where the file system has modes
	}
	t.label(temp)
	_, err = temp.Write(body)
	err = syncAndClose(temp, err)
	if err == nil {
		err = r.rename(temp.Name(), t)
	}
	if err != nil {
		return errors.Join(writeError(t.path, err), os.Remove(temp.Name()))
	}
	return syncFolder(folder)
}

func (r *replacer) rename(temp string, t target) error {
	r.renameMu.Lock()
	defer r.renameMu.Unlock()
	if _, err := t.checkLabel(); err != nil {
		return err
	}
	return os.Rename(temp, t.path)
}

// sweep deletes the temporary files that crashes have left in a folder. If it
// deletes one that is in use, that write fails and is retried.
func sweep(folder string) {
	dir, err := os.Open(folder)
	if err != nil {
		return
	}
	defer dir.Close()
	for err == nil {
		var names []string
		names, err = dir.Readdirnames(1000)
		for _, name := range names {
			if filesys.IsTemp(name) {
				removeIfAbandoned(filepath.Join(folder, name))
			}
		}
	}
}

func removeIfAbandoned(path string) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	// A writer locks its file just after it creates it, so a new empty file may not be locked yet.
	if info.Size() == 0 && time.Since(info.ModTime()) < sweepInterval {
		return
	}
	file, err := os.OpenFile(path, readFlags, 0)
	if err != nil {
		return
	}
	inUse := isLocked(file)
	_ = file.Close() // nothing was written
	if !inUse {
		_ = os.Remove(path) // the next sweep tries again
	}
}

// writeError puts the user's path into an error in place of a temporary file's.
// The temporary name means nothing to the user, and changes with each try, so
// one lasting error would look like many.
func writeError(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "write", Path: path, Err: errno}
	}
	return err
}
