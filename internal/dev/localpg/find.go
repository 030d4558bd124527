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
	if err != nil {
		return "", false
	}
	home := filepath.Join(dir, homeName)
	// Data that cannot be read still counts as a cluster.
	major, err := dataVersion(filepath.Join(home, dataName))
	if err == nil && major == anyVersion {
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
