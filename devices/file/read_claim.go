package file

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	claimsFolder = ".sluice"
	reasonSuffix = ".reason.txt"
	// The limits of one claim. Its files are in memory together, and share a
	// commit.
	maxClaimFiles = 200
	// Each remote file takes several round trips, and a stop should not have to wait for many.
	maxRemoteClaimFiles = 25
	maxClaimBytes       = 8 * devices.MB
)

// A claim is a hidden folder with a unique name. Files are moved into a claim
// before they are read. A file's source id is the claim's name plus the file's
// name. This gives three guarantees: the id survives a crash, no later file has
// the same id, and the file that is moved to done is the one that was stored,
// even if a new file with its name has arrived.
//
// The move of a [filesys.Object] is not atomic, so two nodes could both claim
// it. Its source id therefore has the id of its upload in place of the claim's name.
type claim struct {
	root filesys.Folder
	path string
}

// newClaim makes a claim in parent. Names sort by age.
func newClaim(root filesys.Folder, parent string) (claim, error) {
	c := claim{root, path.Join(parent, time.Now().UTC().Format("20060102T150405.000000Z-")+rand.Text()[:8])}
	return c, root.MakeFolder(c.path)
}

func (c claim) id() string { return path.Base(c.path) }

func (c claim) pathOf(name string) string { return path.Join(c.path, name) }

// add moves a file into the claim. It moves the file's marker first, so that a
// crash cannot leave a marker that would mark a later file of the same name as
// complete.
func (c claim) add(s seenFile) error {
	if s.marker == nil {
		return c.root.Move(s.Name(), c.pathOf(s.Name()))
	}
	marker := s.marker.Name()
	if err := c.root.Move(marker, c.pathOf(marker)); err != nil {
		return err
	}
	return c.replaceMarker(marker, s.Name())
}

// finishAdd continues an add that stopped after it had moved the marker. If the file is newer than the
// marker, it may be another upload. The marker then goes back, and a scan decides when to take the file.
func (c claim) finishAdd(marker, name string) error {
	claimed, markerErr := c.root.Stat(c.pathOf(marker))
	file, fileErr := c.root.Stat(name)
	isNewUpload := markerErr == nil && fileErr == nil && isOlder(claimed, file) && c.isAbsent(c.pathOf(name))
	switch {
	case !isNewUpload:
		return c.replaceMarker(marker, name)
	case c.isAbsent(marker):
		return c.root.Move(c.pathOf(marker), marker)
	}
	return c.root.Remove(c.pathOf(marker))
}

// replaceMarker moves a claimed marker's file into the claim if it is not there
// yet, and then deletes the marker.
func (c claim) replaceMarker(marker, name string) error {
	if c.isAbsent(c.pathOf(name)) && !c.isAbsent(c.pathOf(marker)) {
		if err := c.root.Move(name, c.pathOf(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return c.root.Remove(c.pathOf(marker))
}

func (c claim) isAbsent(name string) bool {
	_, err := c.root.Stat(name)
	return errors.Is(err, fs.ErrNotExist)
}

// finishCopies completes the moves into the claim that were interrupted between the copy and the delete.
// Otherwise the watched folder would keep the objects, and they would be taken again.
func (c claim) finishCopies() error {
	entries, _ := c.root.List(c.path) // processClaim reports an error
	for _, entry := range entries {
		info, _ := entry.Info()
		name := entry.Name()
		if isObject(info) && isSameFile(c.root, name, c.pathOf(name)) {
			if err := c.root.Move(name, c.pathOf(name)); err != nil {
				return moveError(name, err)
			}
		}
	}
	return nil
}

func isObject(info fs.FileInfo) bool {
	_, is := info.(filesys.Object)
	return is
}

// sync makes the moves durable, so that no file can reappear after a crash and
// get another id.
func (c claim) sync() error {
	folder := c.path
	for {
		if err := c.root.SyncFolder(folder); err != nil {
			return err
		}
		if folder == "." {
			return nil
		}
		folder = path.Dir(folder)
	}
}

// moveOut moves a file from the claim to a folder, and returns its new path. If
// its name is already used there, it goes into a subfolder with the claim's
// name. beforeMove is called with each path before the file can appear there.
func (c claim) moveOut(name, folder string, beforeMove func(to string) error) (string, error) {
	if err := c.root.MakeFolder(folder); err != nil {
		return "", err
	}
	from := c.pathOf(name)
	to := path.Join(folder, name)
	if c.isAbsent(to) || isSameFile(c.root, from, to) {
		if err := beforeMove(to); err != nil {
			return "", err
		}
		if c.root.MoveShared(from, to) == nil {
			return to, nil
		}
	}
	return c.moveToSubfolder(name, folder, beforeMove)
}

// moveToSubfolder is moveOut into a subfolder with the claim's name.
func (c claim) moveToSubfolder(name, folder string, beforeMove func(to string) error) (string, error) {
	to := path.Join(folder, c.id(), name)
	if _, err := c.root.Stat(c.pathOf(name)); err != nil {
		return "", err
	}
	if err := c.root.MakeFolder(path.Dir(to)); err != nil {
		return "", err
	}
	if err := beforeMove(to); err != nil {
		return "", err
	}
	return to, c.root.Move(c.pathOf(name), to)
}

// moveToDone is moveOut for a file that is stored. It adds the new path to the
// file's record, if it has one.
func (c claim) moveToDone(f *claimedFile, folder string) error {
	_, err := c.moveOut(f.Name(), folder, func(to string) error {
		if isObject(f.FileInfo) {
			return nil
		}
		rec := f.record
		rec.path = to
		rec.stored = time.Now().Unix()
		return c.addRecords(rec)
	})
	return err
}

// isSameFile reports whether two paths are the same file, as they are after an interrupted move.
func isSameFile(root filesys.Folder, a, b string) bool {
	first, err := root.Stat(a)
	if err != nil {
		return false
	}
	second, err := root.Stat(b)
	return err == nil && filesys.SameFile(first, second)
}

// moveToFailed is moveOut for a file that failed. It writes the reason to a
// file beside it.
func (c claim) moveToFailed(name, folder string, reason error) (to string, err error) {
	noop := func(string) error { return nil }
	if c.isAbsent(path.Join(folder, name+reasonSuffix)) {
		to, err = c.moveOut(name, folder, noop)
	} else {
		to, err = c.moveToSubfolder(name, folder, noop)
	}
	if err != nil {
		return "", err
	}
	// This can fail if the name is too long or the disk is full. That is
	// acceptable, because the errored message has the reason too.
	note := to + reasonSuffix
	if c.isAbsent(note) && c.root.Append(note, []byte(reason.Error()+"\n")) == nil {
		_ = c.root.SyncFile(note)
	}
	return to, nil
}
