//go:build !unix

package file

import "os"

// syncFolder does nothing: Windows cannot sync a folder.
func syncFolder(string) error { return nil }

// whileLocked takes no lock, since Windows' would shut out the file's readers.
func whileLocked(_ *os.File, do func() error) (ran bool, err error) { return true, do() }
