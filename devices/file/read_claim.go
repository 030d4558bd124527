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
	reasonSuffix = ".reason.txt"
	// The limits of one claim. Its files are in memory together, and share a
	// commit.
	maxClaimFiles = 200
	maxClaimBytes = 8 * devices.MB
)

// A claim is a hidden folder with a unique name. Files are moved into a claim
// before they are read. A file's source id is the claim's name plus the file's
// name. This gives three guarantees: the id survives a crash, no later file has
// the same id, and the file that is moved to done is the one that was stored,
// even if a new file with its name has arrived.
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

// add moves a file into the claim. It moves the file's marker first, so that a
// crash cannot leave a marker that would mark a later file of the same name as
// complete.
func (c claim) add(s seenFile) error {
	if s.marker == "" {
		return c.root.Rename(s.Name(), c.pathOf(s.Name()))
	}
	if err := c.root.Rename(s.marker, c.pathOf(s.marker)); err != nil {
		return err
	}
	return c.replaceMarker(s.marker, s.Name())
}

// replaceMarker moves a claimed marker's file into the claim if it is not there
// yet, and then deletes the marker.
func (c claim) replaceMarker(marker, name string) error {
	if c.isAbsent(c.pathOf(name)) && !c.isAbsent(c.pathOf(marker)) {
		if err := c.root.Rename(name, c.pathOf(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return c.root.Remove(c.pathOf(marker))
}

func (c claim) isAbsent(path string) bool {
	_, err := c.root.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// sync makes the moves durable, so that no file can reappear after a crash and
// get another id.
func (c claim) sync() error {
	path := c.path
	for {
		if err := syncFolder(filepath.Join(c.root.Name(), path)); err != nil {
			return err
		}
		if path == "." {
			return nil
		}
		path = filepath.Dir(path)
	}
}

// moveOut moves a file from the claim to a folder, and returns its new path. If
// its name is already used there, it goes into a subfolder with the claim's
// name. beforeMove is called with each path before the file can appear there.
func (c claim) moveOut(name, folder string, beforeMove func(to string) error) (string, error) {
	if err := c.root.MkdirAll(folder, folderMode); err != nil {
		return "", err
	}
	from := c.pathOf(name)
	to := filepath.Join(folder, name)
	if c.isAbsent(to) || c.isLinked(from, to) {
		if err := beforeMove(to); err != nil {
			return "", err
		}
		// A link, unlike a rename, never replaces what is there.
		err := c.root.Link(from, to)
		if err == nil || c.isLinked(from, to) {
			return to, c.root.Remove(from)
		}
	}
	return c.moveToSubfolder(name, folder, beforeMove)
}

// moveToSubfolder is moveOut into a subfolder with the claim's name.
func (c claim) moveToSubfolder(name, folder string, beforeMove func(to string) error) (string, error) {
	to := filepath.Join(folder, c.id(), name)
	if _, err := c.root.Lstat(c.pathOf(name)); err != nil {
		return "", err
	}
	if err := c.root.MkdirAll(filepath.Dir(to), folderMode); err != nil {
		return "", err
	}
	if err := beforeMove(to); err != nil {
		return "", err
	}
	return to, c.root.Rename(c.pathOf(name), to)
}

// moveToDone is moveOut for a file that is stored. It adds the new path to the
// file's record.
func (c claim) moveToDone(rec record, folder string) error {
	_, err := c.moveOut(rec.name, folder, func(to string) error {
		rec.path = to
		rec.stored = time.Now().Unix()
		return c.addRecords(rec)
	})
	return err
}

// isLinked reports whether two paths are the same file, as they are after a
// crash in moveOut.
func (c claim) isLinked(a, b string) bool {
	first, errFirst := c.root.Lstat(a)
	second, errSecond := c.root.Lstat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// moveToFailed is moveOut for a file that failed. It writes the reason to a
// file beside it.
func (c claim) moveToFailed(name, folder string, reason error) (to string, err error) {
	noop := func(string) error { return nil }
	if c.isAbsent(filepath.Join(folder, name+reasonSuffix)) {
		to, err = c.moveOut(name, folder, noop)
	} else {
		to, err = c.moveToSubfolder(name, folder, noop)
	}
	if err != nil {
		return "", err
	}
	// This can fail if the name is too long or the disk is full. That is
	// acceptable, because the errored message has the reason too.
	if note, err := c.root.OpenFile(to+reasonSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode); err == nil {
		_, err = note.WriteString(reason.Error() + "\n")
		_ = syncAndClose(note, err)
	}
	return to, nil
}
