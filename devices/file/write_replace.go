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
)

const (
	tempPrefix  = ".sluice-"
	tempPattern = tempPrefix + "*.tmp"
	// sweepGap is the least time between two sweeps of a folder.
	sweepGap = time.Minute
	// sweptFolders bounds how many folders' sweeps are remembered.
	sweptFolders = 4096
)

// A replacer writes whole files.
type replacer struct {
	// renaming makes the check of a file's label and its replacement one step.
	renaming sync.Mutex
	// sweeping guards swept, which has the time of each folder's last sweep.
	sweeping sync.Mutex
	swept    map[string]time.Time
}

// replace writes a file so that a reader, or a crash, finds the old one or the
// whole new one. A file that is replaced keeps its mode.
func (r *replacer) replace(t target, body []byte) error {
	mode := fs.FileMode(fileMode)
	old, err := os.Lstat(t.path)
	switch {
	case err == nil && !old.Mode().IsRegular():
		return fmt.Errorf("%s %w", t.path, errNotRegular)
	case err == nil:
		mode = old.Mode().Perm()
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	folder := filepath.Dir(t.path)
	if r.isSweepDue(folder) {
		sweep(folder)
	}
	temp, err := os.OpenFile(filepath.Join(folder, tempPrefix+rand.Text()+".tmp"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return blame(t.path, err)
	}
	unlock := lockTemp(temp)
	defer unlock()
	if old != nil {
		_ = temp.Chmod(mode) // undoes the umask, where the file system has modes
	}
	t.label(temp)
	_, err = temp.Write(body)
	err = finish(temp, err)
	if err == nil {
		err = r.rename(temp.Name(), t)
	}
	if err != nil {
		return errors.Join(blame(t.path, err), os.Remove(temp.Name()))
	}
	return syncFolder(folder)
}

func (r *replacer) rename(temp string, t target) error {
	r.renaming.Lock()
	defer r.renaming.Unlock()
	if _, err := t.checkLabel(); err != nil {
		return err
	}
	return os.Rename(temp, t.path)
}

func (r *replacer) isSweepDue(folder string) bool {
	r.sweeping.Lock()
	defer r.sweeping.Unlock()
	if time.Since(r.swept[folder]) < sweepGap {
		return false
	}
	if r.swept == nil || len(r.swept) >= sweptFolders {
		r.swept = map[string]time.Time{}
	}
	r.swept[folder] = time.Now()
	return true
}

// sweep deletes the temporary files that crashes have left in a folder. If it
// should take one that is in use, that write fails and is tried again.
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
			if temporary, _ := filepath.Match(tempPattern, name); temporary {
				removeIfAbandoned(filepath.Join(folder, name))
			}
		}
	}
}

func removeIfAbandoned(path string) {
	// A file is locked just after it is made, and before it is written.
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 && time.Since(info.ModTime()) < sweepGap {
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

// blame names the user's file in place of a temporary one, whose name means
// nothing to them and would make one lasting fault look new at every try.
func blame(path string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return &fs.PathError{Op: "write", Path: path, Err: errno}
	}
	return err
}
