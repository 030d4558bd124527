package file

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

const (
	claimsFolder = ".sluice"
	reasonEnding = ".reason.txt"
	// A claim's files are in memory together, and share a commit.
	claimFiles = 200
	claimBytes = 8 * devices.MB
)

// A claim is a hidden folder, with a name that is never used again, into which
// files are moved before they are read. Its name and a file's are that file's
// source id. So the id outlasts a crash, no later file shares it, and the file
// that is moved aside is the one that was stored, whatever has come since.
type claim struct {
	root *os.Root
	path string
}

// newClaim makes a claim in parent. Names sort by age.
func newClaim(root *os.Root, parent string) (claim, error) {
	c := claim{root, filepath.Join(parent, time.Now().UTC().Format("20060102T150405.000000Z-")+rand.Text()[:8])}
	return c, root.MkdirAll(c.path, folderMode)
}

func (c claim) id() string { return filepath.Base(c.path) }

func (c claim) pathOf(name string) string { return filepath.Join(c.path, name) }

// add moves a file in. Its marker goes first, so that none is ever left to
// vouch for a later file of that name.
func (c claim) add(s sighting) error {
	if s.marker == "" {
		return c.root.Rename(s.Name(), c.pathOf(s.Name()))
	}
	if err := c.root.Rename(s.marker, c.pathOf(s.marker)); err != nil {
		return err
	}
	return c.redeem(s.marker, s.Name())
}

// redeem exchanges a claimed marker for its file, if that is not here yet.
func (c claim) redeem(marker, name string) error {
	if c.isFree(c.pathOf(name)) && !c.isFree(c.pathOf(marker)) {
		if err := c.root.Rename(name, c.pathOf(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return c.root.Remove(c.pathOf(marker))
}

func (c claim) isFree(path string) bool {
	_, err := c.root.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// sync makes the moves durable, so that no file can come back under another id.
func (c claim) sync() error {
	for path := c.path; ; path = filepath.Dir(path) {
		if err := syncFolder(filepath.Join(c.root.Name(), path)); err != nil || path == "." {
			return err
		}
	}
}

// release moves a file out into a folder, and returns its new path. Where its
// name is taken, it goes one deeper, into a folder with the claim's name.
// announce is called with each path before the file can appear there.
func (c claim) release(name, folder string, announce func(to string) error) (string, error) {
	if err := c.root.MkdirAll(folder, folderMode); err != nil {
		return "", err
	}
	from, to := c.pathOf(name), filepath.Join(folder, name)
	if c.isFree(to) || c.isLinked(from, to) {
		if err := announce(to); err != nil {
			return "", err
		}
		// A link, unlike a rename, never replaces what is there.
		err := c.root.Link(from, to)
		if err == nil || c.isLinked(from, to) {
			return to, c.root.Remove(from)
		}
	}
	return c.releaseApart(name, folder, announce)
}

func (c claim) releaseApart(name, folder string, announce func(to string) error) (string, error) {
	to := filepath.Join(folder, c.id(), name)
	if _, err := c.root.Lstat(c.pathOf(name)); err != nil {
		return "", err
	}
	if err := c.root.MkdirAll(filepath.Dir(to), folderMode); err != nil {
		return "", err
	}
	if err := announce(to); err != nil {
		return "", err
	}
	return to, c.root.Rename(c.pathOf(name), to)
}

// accept is release for a file that is stored. It adds the new path to the file's record.
func (c claim) accept(rec record, folder string) error {
	_, err := c.release(rec.name, folder, func(to string) error {
		rec.path, rec.stored = to, time.Now().Unix()
		return c.addRecords(rec)
	})
	return err
}

// isLinked reports whether two paths are one file, as a crash in a release leaves them.
func (c claim) isLinked(a, b string) bool {
	first, errFirst := c.root.Lstat(a)
	second, errSecond := c.root.Lstat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// reject is release for a file that failed. It writes the reason beside the file.
func (c claim) reject(name, folder string, reason error) (to string, err error) {
	silent := func(string) error { return nil }
	if c.isFree(filepath.Join(folder, name+reasonEnding)) {
		to, err = c.release(name, folder, silent)
	} else {
		to, err = c.releaseApart(name, folder, silent)
	}
	if err != nil {
		return "", err
	}
	// The errored message has the reason too, which must do if the name is too long or the disk full.
	if note, err := c.root.OpenFile(to+reasonEnding, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode); err == nil {
		_, err = note.WriteString(reason.Error() + "\n")
		_ = finish(note, err)
	}
	return to, nil
}
