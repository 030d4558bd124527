//go:build linux || darwin

package file

import (
	"os"

	"golang.org/x/sys/unix"
)

// attribute returns one of a file's extended attributes, or "" if it has none that can be read.
func attribute(path, name string) string {
	var value [256]byte
	n, err := unix.Getxattr(path, name, value[:])
	if err != nil {
		return ""
	}
	return string(value[:n])
}

func setAttribute(file *os.File, name, value string) error {
	return unix.Fsetxattr(int(file.Fd()), name, []byte(value), 0)
}

func removeAttribute(file *os.File, name string) error {
	return unix.Fremovexattr(int(file.Fd()), name)
}
