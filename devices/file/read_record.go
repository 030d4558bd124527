package file

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices/file/internal/filesys"
)

// recordsFolder is beside the claims, and has one file of records for each
// claim.
const recordsFolder = ".records"

// A record describes a file's content when it was read. It is on the disk
// before the file is emitted, so any node can detect a later change, even after
// a crash. A [filesys.Object] cannot change, and has no record.
type record struct {
	name string
	size int64
	// modified is the file's modification time, in nanoseconds since 1970.
	modified int64
	digest   string
	// path is where the file was moved after it was stored. stored is when that
	// happened, in seconds since 1970. Both are zero until then.
	path   string
	stored int64
}

// recordFormat starts with a line break, so a line that a crash left incomplete
// cannot damage the next one.
const recordFormat = "\n%q %d %d %s %d %q"

func (r record) age() time.Duration { return time.Since(time.Unix(r.stored, 0)) }

func (c claim) recordsPath() string {
	return path.Join(path.Dir(c.path), recordsFolder, c.id())
}

// records returns the newest record of each of the claim's files, by name.
func (c claim) records() (map[string]record, error) {
	text, err := filesys.ReadFile(c.root, c.recordsPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	records := map[string]record{}
	for line := range strings.SplitSeq(string(text), "\n") {
		var r record
		_, err := fmt.Sscanf("\n"+line, recordFormat, &r.name, &r.size, &r.modified, &r.digest, &r.stored, &r.path)
		if err == nil {
			r.path = filepath.ToSlash(r.path)
			records[r.name] = r
		}
	}
	return records, nil
}

// addRecords appends records. They survive a crash of this process. After
// syncRecords they also survive a power failure.
func (c claim) addRecords(records ...record) error {
	var text []byte
	for _, r := range records {
		text = fmt.Appendf(text, recordFormat, r.name, r.size, r.modified, r.digest, r.stored, r.path)
	}
	return c.root.Append(c.recordsPath(), text)
}

func (c claim) syncRecords() error {
	if err := c.root.SyncFile(c.recordsPath()); err != nil {
		return err
	}
	return c.root.SyncFolder(path.Dir(c.recordsPath()))
}

// saveRecords makes the records of newly read files durable.
func (c claim) saveRecords(records []record) error {
	if len(records) == 0 {
		return nil
	}
	if err := c.root.MakeFolder(path.Dir(c.recordsPath())); err != nil {
		return err
	}
	if err := c.addRecords(records...); err != nil {
		return err
	}
	return c.syncRecords()
}
