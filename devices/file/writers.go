package file

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// hasWriter reports whether the system shows that a program is writing a file
// in the watched folder. False is no proof: a writer on another machine shows
// only by its locks.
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
	return r.activity.showsWriter(r.watch, info.Name())
}
