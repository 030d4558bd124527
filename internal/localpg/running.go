//go:build unix

package localpg

import (
	"net"
	"path/filepath"
)

// Find reports whether dir has a cluster, and gives its URL if another process is running it.
func Find(dir string) (url string, exists bool) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	home := filepath.Join(dir, homeName)
	if major, unread := dataVersion(filepath.Join(home, dataName)); err != nil || unread == nil && major == anyVersion {
		return "", false
	}
	f := &folder{socketDir: socketDirFor(home)}
	conn, err := net.Dial("unix", filepath.Join(f.socketDir, socketName))
	if err != nil {
		return "", true
	}
	defer conn.Close()
	return f.url(), true
}
