package file

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// readFlags prevent the opening of a pipe from blocking.
const readFlags = os.O_RDONLY | syscall.O_NONBLOCK

// A localSystem is the [filesys.System] of this machine, for one file-read device.
type localSystem struct {
	log     *slog.Logger
	watcher *writerWatcher
	// watch is the id of the last opened folder in watcher.
	watch watchID
	// watchErrLogged is true once the log says why the folder cannot be watched.
	watchErrLogged bool
}

func newLocalSystem(log *slog.Logger, shared *writerWatcher) *localSystem {
	shared.retain()
	return &localSystem{log: log, watcher: shared}
}

// Open also makes sure that the folder is watched for writers, even after it has been replaced.
func (s *localSystem) Open(_ context.Context, folder string) (filesys.Folder, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	s.watch, err = s.watcher.watch(folder)
	if err != nil && !s.watchErrLogged {
		s.log.Warn("the folder cannot be watched with inotify, so files that other users are still writing may not be detected", "folder", folder, "error", err)
	}
	s.watchErrLogged = err != nil
	return localFolder{root, s}, nil
}

func (s *localSystem) Close() error {
	s.watcher.release()
	return nil
}

// A localFolder implements [filesys.Folder]. No link leads out of it.
type localFolder struct {
	root   *os.Root
	system *localSystem
}

// A localEntry reads a file's details only on request, so the names that nobody wants cost little.
type localEntry struct {
	root         *os.Root
	folder, name string
}

func (e localEntry) Name() string               { return e.name }
func (e localEntry) Info() (fs.FileInfo, error) { return e.root.Lstat(path.Join(e.folder, e.name)) }

func (l localFolder) List(folder string) ([]filesys.Entry, error) {
	f, err := l.root.OpenFile(folder, readFlags, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	entries := make([]filesys.Entry, len(names))
	for i, name := range names {
		entries[i] = localEntry{l.root, folder, name}
	}
	return entries, err
}

// Open returns an [*os.File].
func (l localFolder) Open(name string, _ fs.FileInfo, offset int64) (io.ReadCloser, error) {
	f, err := l.root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, err
	}
	if _, err := f.Seek(offset, io.SeekStart); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (l localFolder) Append(name string, data []byte) error {
	f, err := l.root.OpenFile(name, os.O_WRONLY|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

// MoveShared makes a link, which unlike a rename never replaces what is there.
func (l localFolder) MoveShared(from, to string) error {
	if err := l.root.Link(from, to); err != nil && !isSameFile(l, from, to) {
		return err
	}
	return l.root.Remove(from)
}

func (l localFolder) SyncFile(name string) error {
	f, err := l.root.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return syncAndClose(f, nil)
}

func (l localFolder) Stat(name string) (fs.FileInfo, error) { return l.root.Lstat(name) }
func (l localFolder) Move(from, to string) error            { return l.root.Rename(from, to) }
func (l localFolder) Remove(name string) error              { return l.root.Remove(name) }
func (l localFolder) MakeFolder(name string) error          { return l.root.MkdirAll(name, folderMode) }
func (l localFolder) RemoveFolder(name string) error        { return l.root.Remove(name) }
func (l localFolder) SyncFolder(name string) error {
	return syncFolder(filepath.Join(l.root.Name(), name))
}
func (l localFolder) Outage() error { return nil }
func (l localFolder) Close() error  { return l.root.Close() }

// hasWriter reports whether the system shows that a program is writing a file
// in the watched folder. False is not a proof that there is no writer: a writer
// on another machine can be detected only by its locks, and no remote system shows any.
func hasWriter(root filesys.Folder, info fs.FileInfo) bool {
	l, isLocal := root.(localFolder)
	if !isLocal || !info.Mode().IsRegular() {
		return false
	}
	f, err := l.root.OpenFile(info.Name(), readFlags, 0)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true // a file server holds a write lease for its client
	}
	if err == nil {
		locked := isLocked(f)
		open, known := leaseShowsWriter(f)
		_ = f.Close() // nothing was written
		if locked || known {
			return locked || open
		}
	}
	return l.system.watcher.showsWriter(l.system.watch, info.Name())
}
