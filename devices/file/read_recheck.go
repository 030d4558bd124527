package file

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

const (
	// recheckFor is how long a stored file is checked for changes.
	recheckFor = 24 * time.Hour
	// maxRecheckInterval limits the time between two checks of a claim. Below it,
	// that time is a quarter of the claim's age.
	maxRecheckInterval = time.Hour
	// claimRecheckCost is the work of reading a claim's records, counted in checks of a file.
	claimRecheckCost = 5
	// relistInterval is how often the records are listed, to find those of other
	// nodes.
	relistInterval = time.Minute
)

// recheck looks for stored files that have changed. That happens if an
// undetected writer continues after the file was taken. It moves each such file
// back into its claim. processClaim then finds that the file differs from its
// record, and fails it.
func (r *reader) recheck(root filesys.Folder) {
	if time.Since(r.listedAt) >= relistInterval {
		ids, err := list(root, path.Join(r.claims, recordsFolder))
		r.recordFileErr(err)
		for _, id := range ids {
			if _, known := r.rechecks[id]; !known {
				r.rechecks[id] = time.Time{}
			}
		}
		if root.Outage() == nil {
			r.listedAt = time.Now()
		}
	}
	now := time.Now()
	due := slices.DeleteFunc(slices.Collect(maps.Keys(r.rechecks)), func(id string) bool { return now.Before(r.rechecks[id]) })
	slices.SortFunc(due, func(a, b string) int { return r.rechecks[a].Compare(r.rechecks[b]) })
	remaining := r.rechecksPerRound
	for _, id := range due {
		if remaining <= 0 || root.Outage() != nil {
			return
		}
		c := claim{root, path.Join(r.claims, id)}
		records, err := c.records()
		remaining -= claimRecheckCost + len(records)
		if err == nil {
			err = r.recheckClaim(c, records)
		}
		if err != nil {
			r.rechecks[id] = now // after the other claims that are due
			r.recordFileErr(fmt.Errorf("stored files cannot be checked for changes: %w", err))
		}
	}
}

// recheckClaim checks one claim's files, and sets the time of its next check.
// It deletes the records when no file is left to check.
func (r *reader) recheckClaim(c claim, records map[string]record) error {
	unfinished := !c.isAbsent(c.path)
	wait := maxRecheckInterval
	keep := unfinished // whether the records are still needed
	for _, rec := range records {
		if unfinished && !c.isAbsent(c.pathOf(rec.name)) {
			wait = 0
			continue
		}
		if rec.path == "" {
			continue
		}
		changed, err := hasChanged(c, rec)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			continue
		}
		if err != nil {
			return err
		}
		if !changed {
			wait = min(wait, rec.age()/4)
			if rec.age() < recheckFor {
				keep = true
			}
			continue
		}
		reused, err := c.isPathReused(rec)
		if err != nil {
			return err
		}
		if reused {
			// Without a path, the record is never checked again.
			rec.path = ""
			err = c.addRecords(rec)
		} else {
			wait = 0
			keep = true
			err = c.moveBack(rec)
		}
		if err != nil {
			return err
		}
	}
	if keep {
		r.rechecks[c.id()] = time.Now().Add(wait)
		return nil
	}
	if err := c.root.Remove(c.recordsPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(r.rechecks, c.id())
	return nil
}

// hasChanged compares a stored file with its record. A new modification time
// alone does not count as a change.
func hasChanged(c claim, rec record) (bool, error) {
	info, err := c.root.Stat(rec.path)
	switch {
	case err != nil:
		return false, err
	case !info.Mode().IsRegular():
		return false, fs.ErrNotExist
	case info.Size() != rec.size:
		return true, nil
	case info.ModTime().UnixNano() == rec.modified:
		return false, nil
	}
	f, err := c.root.Open(rec.path, info, 0)
	if err != nil {
		return false, err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(f, rec.size+1)); err != nil {
		return false, err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != rec.digest {
		return true, nil
	}
	rec.modified = info.ModTime().UnixNano()
	return false, c.addRecords(rec)
}

// moveBack moves a stored file into its claim again.
func (c claim) moveBack(rec record) error {
	if err := c.root.MakeFolder(c.path); err != nil {
		return err
	}
	if err := c.root.Move(rec.path, c.pathOf(rec.name)); err != nil {
		return err
	}
	if folder := path.Dir(rec.path); path.Base(folder) == c.id() {
		_ = c.root.RemoveFolder(folder) // it stays unless it is empty
	}
	return nil
}

// isPathReused reports whether a later claim, of any channel, has put a file at
// rec's path. That can happen after rec's own file was deleted or moved away.
func (c claim) isPathReused(rec record) (bool, error) {
	channels, err := list(c.root, claimsFolder)
	if err != nil {
		return false, err
	}
	for _, channel := range channels {
		ids, err := list(c.root, path.Join(claimsFolder, channel, recordsFolder))
		if err != nil {
			continue // this channel has stored nothing, or this is not a channel's folder
		}
		first, found := slices.BinarySearch(ids, c.id())
		if found {
			first++
		}
		for _, later := range ids[first:] {
			records, err := claim{c.root, path.Join(claimsFolder, channel, later)}.records()
			if err != nil {
				return false, err
			}
			if records[rec.name].path == rec.path {
				return true, nil
			}
		}
	}
	return false, c.root.Outage()
}
