//go:build unix

package localpg

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// maxLogSize is the size above which a start renames the log and begins a new one.
const maxLogSize = 16 << 20

// A serverLog is the file that the server writes to.
type serverLog struct {
	file *os.File
	// from is where this run's lines begin.
	from int64
}

func openServerLog(path string) (serverLog, error) {
	if info, err := os.Lstat(path); err == nil && info.Size() > maxLogSize {
		if err := os.Rename(path, path+".old"); err != nil {
			return serverLog{}, err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return serverLog{}, err
	}
	return serverLog{file, sizeOf(file)}, nil
}

// tail returns the last lines of this run's log, and the path of the log.
func (l serverLog) tail() string {
	const maxBytes, maxLines = 2048, 4
	where := "see " + l.file.Name()
	file, err := os.Open(l.file.Name())
	if err != nil {
		return where
	}
	defer file.Close()
	tail, err := io.ReadAll(io.NewSectionReader(file, max(l.from, sizeOf(file)-maxBytes), maxBytes))
	if err != nil || len(tail) == 0 {
		return where
	}
	lines := strings.Split(strings.TrimSpace(string(tail)), "\n")
	return fmt.Sprintf("%s (%s)", strings.Join(lines[max(0, len(lines)-maxLines):], "; "), where)
}

func sizeOf(file *os.File) int64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}
