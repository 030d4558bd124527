package file

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// hasWriter reports whether the system shows that a program is writing a file
// in the watched folder. False is not a proof that there is no writer: a writer
// on another machine can be detected only by its locks.
func (r *reader) hasWriter(root *os.Root, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	f, err := root.OpenFile(info.Name(), readFlags, 0)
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
	return r.watcher.showsWriter(r.watch, info.Name())
}
