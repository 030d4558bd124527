//go:build !unix

package file

import "os"

// syncFolder does nothing: Windows cannot sync a folder.
func syncFolder(string) error { return nil }

// whileLocked takes no lock, since Windows' would shut out the file's readers.
func whileLocked(_ *os.File, do func() error) (ran bool, err error) { return true, do() }

// isLocked has no need to ask: Windows refuses to move a file that a writer has open.
func isLocked(*os.File) bool { return false }

// truncate goes by name, since Windows cannot shorten a file that is open for appending.
func truncate(file *os.File, size int64) error { return os.Truncate(file.Name(), size) }

// lockTemp does nothing: Windows refuses to delete a file that is open.
func lockTemp(*os.File) (unlock func()) { return func() {} }
