package file

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// recordsFolder has a file of records for each claim, beside the claims.
const recordsFolder = ".records"

// A record says what a file held when it was read. It is on the disk before the
// file is emitted, so that any node can detect a later change, also after a crash.
type record struct {
	name string
	size int64
	// modified is the file's own time, in nanoseconds since 1970.
	modified int64
	digest   string
	// path is where the file was moved once it was stored, and stored is when, in
	// seconds since 1970. Both are unset until then.
	path   string
	stored int64
}

// recordFormat starts with a line break, so that a line which a crash cut short spoils no other.
const recordFormat = "\n%q %d %d %s %d %q"

func digestOf(body []byte) string { return fmt.Sprintf("%x", sha256.Sum256(body)) }

func (r record) age() time.Duration { return time.Since(time.Unix(r.stored, 0)) }

func (c claim) recordsPath() string {
	return filepath.Join(filepath.Dir(c.path), recordsFolder, c.id())
}

// records returns the newest record of each of the claim's files, by name.
func (c claim) records() (map[string]record, error) {
	text, err := c.root.ReadFile(c.recordsPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	records := map[string]record{}
	for line := range strings.SplitSeq(string(text), "\n") {
		var r record
		_, err := fmt.Sscanf("\n"+line, recordFormat, &r.name, &r.size, &r.modified, &r.digest, &r.stored, &r.path)
		if err == nil {
			records[r.name] = r
		}
	}
	return records, nil
}

// addRecords appends records. They outlast this process, and after syncRecords a power cut too.
func (c claim) addRecords(records ...record) error {
	var text []byte
	for _, r := range records {
		text = fmt.Appendf(text, recordFormat, r.name, r.size, r.modified, r.digest, r.stored, r.path)
	}
	f, err := c.root.OpenFile(c.recordsPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return err
	}
	_, err = f.Write(text)
	return errors.Join(err, f.Close())
}

func (c claim) syncRecords() error {
	f, err := c.root.OpenFile(c.recordsPath(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if err := finish(f, nil); err != nil {
		return err
	}
	return syncFolder(filepath.Join(c.root.Name(), filepath.Dir(c.recordsPath())))
}

// saveRecords makes the records of newly read files durable.
func (c claim) saveRecords(records []record) error {
	if len(records) == 0 {
		return nil
	}
	if err := c.root.MkdirAll(filepath.Dir(c.recordsPath()), folderMode); err != nil {
		return err
	}
	if err := c.addRecords(records...); err != nil {
		return err
	}
	return c.syncRecords()
}
