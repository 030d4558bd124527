//go:build !unix

package file

import "os"

// syncFolder does nothing: Windows cannot sync a folder.
func syncFolder(string) error { return nil }

// whileLocked takes no lock, because a lock on Windows would block the file's
// readers.
func whileLocked(_ *os.File, do func() error) (ran bool, err error) { return true, do() }

// isLocked needs no check, because Windows refuses to move a file that a writer
// has open.
func isLocked(*os.File) bool { return false }

// truncate uses the file's name, because Windows cannot shorten a file that is
// open for appending.
func truncate(file *os.File, size int64) error { return os.Truncate(file.Name(), size) }

// lockTemp does nothing: Windows refuses to delete a file that is open.
func lockTemp(*os.File) (unlock func()) { return func() {} }
